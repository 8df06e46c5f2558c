/* A host for one conversation at a time, which writes down all that it is told. It aborts on what
 * no conversation may ever do: a message that is not one line of JSON, a secret on its way to the
 * client, a record that jansson cannot read, or any number of outcomes but one for an action. */
#pragma once

#include "mcp-proxy/conversation.h"

#define SECRET "hunter2"

enum {
    FIRST_ACTION = 100 /* a ticket's action is this plus the ticket */
};

struct ticket {
    bool open;
    bool about_tools;
    size_t tool_count;
    bool faulty;
    int64_t continues;
    const char *method, *tool, *args;
    bool running; /* its action */
};

struct script {
    struct conversation *conversation;
    struct buffer transcript;
    VEC(struct ticket) tickets; /* ticket 1 is the first */
    struct buffer result, text; /* of the last outcome */
    void (*on_message)(bool to_client, way_id way, struct span message);
    struct arena arena;
};

extern struct script script;

void script_start(struct conversation_settings settings);
/* Frees the conversation. The transcript can still be read. */
void script_end(void);

/* These three, and the transcript, spell " as '. */
const char *requoted(const char *text);
void client_by(way_id way, const char *text);
void server_by(way_id way, const char *text);

static inline void client(const char *text)
{
    client_by(1, text);
}

static inline void server(const char *text)
{
    server_by(1, text);
}

/* `shown` has a digit for each tool, or is NULL for all. */
void decide(int64_t number, enum net_answer answer, const char *shown);

static inline void allow(int64_t ticket)
{
    decide(ticket, NET_ALLOWED, NULL);
}

static inline void deny(int64_t ticket)
{
    decide(ticket, NET_REFUSED, NULL);
}

/* Lets that many seconds pass. */
void pass_seconds(int64_t seconds);
/* What has happened since the last time, a line for each thing, without "jsonrpc":"2.0". */
const char *happened(void);

#define RPC(members) "{'jsonrpc':'2.0'," members "}"
#define CALL(id, params) RPC("'id':" #id ",'method':'tools/call','params':{" params "}")
#define RESULT(id, members) RPC("'id':" #id ",'result':{" members "}")
#define MODERN "'_meta':{'io.modelcontextprotocol/protocolVersion':'2026-07-28'}"
