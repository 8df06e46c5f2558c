/* What leaves a conversation: answers, Weir's own messages, remarks and outcomes. */
#pragma once

#include "mcp-proxy/clean.h"
#include "mcp-proxy/state.h"

enum error_code {
    CODE_PARSE_ERROR = -32700,
    CODE_INVALID_REQUEST = -32600,
    /* Outside the range that JSON-RPC and MCP keep for themselves. */
    CODE_REFUSED = -31001,
    CODE_FAILED = -31002,
};

/* These two are clean_message, in full and for secrets alone. */
struct json cleaned_for_client(const struct conversation *conversation, struct json message,
                               struct document *cleaned);
struct json scrubbed_for_client(const struct conversation *conversation, struct json message,
                                struct document *cleaned);

void send_to_client(struct conversation *conversation, way_id way, struct span message);
void send_to_server(struct conversation *conversation, way_id way, struct span message);
way_id new_own_way(struct conversation *conversation);
void send_remark(struct conversation *conversation, struct span text);
void send_remarkf(struct conversation *conversation, const char *format, ...) PRINTF_LIKE(2);

/* Gives a request of the client's an answer that is clean already. */
void send_answer(struct conversation *conversation, struct request *request, struct span message);
/* Each of these ends the request's call, if it has one, and answers whoever sent it, if anyone
 * waits. The request is left to be freed. */
void send_error(struct conversation *conversation, struct request *request, enum error_code code,
                const char *message);
void send_refusal(struct conversation *conversation, struct request *request,
                  const struct net_verdict *verdict);
/* For the client's message that is no request. */
void send_error_without_id(struct conversation *conversation, way_id way, enum error_code code,
                           const char *message);
/* The `error` of a refusal. */
void add_refusal_error(struct buffer *out, const struct net_verdict *verdict);

/* Each does nothing if `*action` is 0, and sets it to 0. One of `result` and `error` is given. */
void report_answer(struct conversation *conversation, int64_t *action, struct json result,
                   struct json error);
void report_no_answer(struct conversation *conversation, int64_t *action, enum outcome outcome,
                      const char *reason);
