/* What the gateway asks the broker about MCP. The answer to each is a `struct net_verdict`, and a
 * call's end is a `struct net_outcome`. Readers are as in network.h. */
#pragma once

#include "common/messages/network.h"

/* In a sandbox, `weir mcp proxy` connects here and sends the server's name on a line. After that,
 * each line is a message, but for those from the gateway that start with one of the marks. */
#define MCP_HOST "mcp.weir.internal"
enum {
    MCP_PORT = 1,
    MCP_MARK_STDERR = 2, /* the rest of the line is for stderr */
    MCP_MARK_EXIT = 3,   /* the last line: the status to exit with, in decimal */
};

/* Arguments and results reach the broker as plain JSON: an object that any parser reads, nested at
 * most so deep. What cannot be given whole is an object with this one key, which says what it was
 * and which no rule can read. */
#define UNREADABLE_KEY "weir:unreadable"
enum {
    MAX_RECORD_BYTES = 4 << 20,
    MAX_RECORD_DEPTH = 64,
};

/* MESSAGE_MCP_CALL. An allowed one's verdict has every secret that is known, to be scrubbed. */
struct mcp_call {
    int64_t ticket;
    int64_t parent;     /* the command that connected, or 0 */
    int64_t continues;  /* a running call of which this is a further round, or 0 */
    const char *fault;  /* why it must be refused whatever the policy says, or "" */
    const char *server; /* its name in the configuration, else its host */
    const char *method;
    const char *tool; /* the name of the tool or prompt, else "" */
    struct span args; /* a record */
    bool local;       /* its server runs in a sandbox of its own */
};

void mcp_call_put(struct buffer *out, const struct mcp_call *call);
bool mcp_call_read(struct reader *payload, struct mcp_call *call, struct arena *arena);

struct mcp_tool {
    const char *name;
    struct span definition; /* a record, with its keys in order and no spaces */
};

/* MESSAGE_MCP_TOOLS: a page of a server's list. The verdict's `shown` has a byte for each, which is
 * 1 if the client may see it. It has the known secrets too. */
struct mcp_tools {
    int64_t ticket;
    const char *server;
    struct mcp_tool *items;
    size_t count;
    int64_t parent; /* the command that connected, or 0 */
};

void mcp_tools_put(struct buffer *out, const struct mcp_tools *tools);
bool mcp_tools_read(struct reader *payload, struct mcp_tools *tools, struct arena *arena);

/* MESSAGE_MCP_OPEN is a ticket, the command that connected, and a server's name. For one that has a
 * command, two sockets come with it: its stdin and stdout, and its stderr. It is ended once the
 * first is closed. The verdict has the known secrets, and `shown` is one byte: 1 if any of its
 * tools is pinned. */

/* MESSAGE_MCP_SETTLE is a ticket. It is answered once the outcomes so far are committed, and so can
 * be seen by other sessions, or with NET_FAILED if they cannot be. */
