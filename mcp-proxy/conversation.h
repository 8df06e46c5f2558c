/* What passes between one client and one MCP server, in either era of the protocol. It does no I/O
 * and reads no clock: its host carries messages and asks the broker. */
#pragma once

#include "common/messages/mcp.h"

enum {
    MAX_MESSAGE_BYTES = 64 << 20
};

/* The host's name, above 0, for the way that a message came, such as one HTTP request. An answer
 * goes back the way that its request came. Each message of Weir's own to the server goes by a new
 * way below 0, which the host may name like any other. So does each element of a batch, unless Weir
 * only listens, since one may fail alone. */
typedef int64_t way_id;

/* Each gets `context` first, may be called within any function below, and must call none of them.
 * A message is one line of JSON without its end, and lasts for the call. */
struct conversation_host {
    void *context;
    void (*to_server)(void *context, way_id way, struct span message);
    /* `way` is that of the client's request, if it answers one, else the one that it came by. */
    void (*to_client)(void *context, way_id way, struct span message);
    /* Text for the operator, such as a line from the server that is no message. */
    void (*remark)(void *context, struct span text);
    /* These two set the `ticket`. conversation_answer brings the verdict. */
    void (*ask_call)(void *context, struct mcp_call *call);
    void (*ask_tools)(void *context, struct mcp_tools *tools);
    /* Comes before the message that the outcome is of. */
    void (*report)(void *context, const struct net_outcome *outcome);
    /* Returns false, and appends nothing, if `text` has no secret. Else it appends a clean copy. */
    bool (*scrub)(void *context, struct span text, struct buffer *out);
    /* Or NULL. Nobody waits for the request that `ticket` asks about. Its verdict is still due. */
    void (*withdraw)(void *context, int64_t ticket);
};

/* What it points to must outlast the conversation. */
struct conversation_settings {
    const char *server;
    struct endpoints link_hosts;
    int64_t timeout; /* in seconds, or 0 for none */
    bool rules_read_results;
    bool has_pins; /* so the tools are listed before one is called */
    /* Weir cannot send the server a message of its own, since the client has the connection. */
    bool only_listens;
    bool sends_headers; /* Weir is the client of Streamable HTTP */
    bool ids_by_way;    /* there is no session, so different ways may use one id */
};

struct conversation *conversation_new(struct conversation_host host,
                                      struct conversation_settings settings);
/* Reports what still runs as unknown. The host then drops the tickets that are waiting, and
 * itself reports any of them that turns out to be allowed, a further round too. */
void conversation_free(struct conversation *conversation);

/* `text` is any bytes. `parent` is the command that sent it. A `fault` other than "" has it refused
 * with that reason. */
void conversation_from_client(struct conversation *conversation, way_id way, int64_t parent,
                              struct span text, const char *fault);
void conversation_from_server(struct conversation *conversation, way_id way, struct span text);
/* For a message past MAX_MESSAGE_BYTES, given a few KB of each end: whoever waits gets an error. */
void conversation_too_long(struct conversation *conversation, way_id way, bool from_client,
                           struct span start, struct span end);
void conversation_answer(struct conversation *conversation, const struct net_verdict *verdict);

/* No answer can come any more to the requests that were sent that way, or with 0, to any. Each gets
 * an error that says `why`. `outcome` tells whether the server may have had them. Those that came
 * that way and are still held are stopped likewise. */
void conversation_abandon(struct conversation *conversation, way_id way, enum outcome outcome,
                          const char *why);
/* Has the host withdraw what it is asking about the requests that came that way. */
void conversation_withdraw(struct conversation *conversation, way_id way);
/* The client will send no more, so the server gets an error for what it is asking. */
void conversation_client_ended(struct conversation *conversation);
/* The policy is new, so a client that has listed the tools is told to do that again, if it can be.
 */
void conversation_follow_policy(struct conversation *conversation, bool rules_read_results);
/* Once a second or so, with the seconds on any steady clock. */
void conversation_tick(struct conversation *conversation, int64_t now);

/* For one way, or with 0 for any: whether a message waits for the broker, and whether a request of
 * the client's or Weir's has yet to be answered. With 0, Weir's and subscriptions do not count. */
bool conversation_is_holding(const struct conversation *conversation, way_id way);
bool conversation_is_awaiting(const struct conversation *conversation, way_id way);
/* The bytes of the messages that it holds. */
size_t conversation_held_bytes(const struct conversation *conversation);
/* Nothing would be lost if it were freed, but for what it knows of the tools. */
bool conversation_is_idle(const struct conversation *conversation);

/* What Streamable HTTP needs to know of a message. Strings are in `arena`, and never NULL. */
struct message_facts {
    bool is_json_rpc; /* or a batch of it */
    bool is_mcp;      /* by its method, or one of its methods */
    bool is_request;
    const char *method;
    const char *id;      /* of a request, or of the one that it cancels, in one spelling */
    const char *version; /* of the stateless era, from its `_meta`; or from `initialize`'s result */
    /* Mcp-Method, Mcp-Name and each Mcp-Param that the tool's definition asks for: a name, its
     * encoded value, the next name... */
    struct string_list mirrored;
};

/* `conversation` may be NULL. */
struct message_facts conversation_facts(const struct conversation *conversation, struct span text,
                                        struct arena *arena);
/* `headers` are a request's, as in `mirrored`. Returns how those that mirror a body differ from
 * `text`, or "". */
const char *conversation_mismatch(const struct conversation *conversation, struct span text,
                                  struct string_list headers, struct arena *arena);
