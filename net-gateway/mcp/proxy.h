/* Serves a connection from `weir mcp proxy`, as common/messages/mcp.h describes it. */
#pragma once

#include "common/text/lines.h"
#include "net-gateway/connection.h"
#include "net-gateway/mcp/mediator.h"

void proxy_start(struct connection *connection);

/* The way to its server. */
struct backend {
    /* From within the conversation, so it may only keep the message. */
    void (*send)(struct backend *backend, way_id way, struct span message);
    void (*advance)(struct backend *backend);
    bool (*is_full)(const struct backend *backend);
    void (*free)(struct backend *backend);
    /* Or NULL. Whether a request of its own waits for a verdict, as it does for approval. */
    bool (*awaits_verdict)(const struct backend *backend);
};

struct proxy {
    struct connection *connection;
    const struct mcp_server *server; /* NULL until it is named, or if there is none such */
    struct ticket opening;
    struct mediator mediator;
    struct backend *backend;
    struct lines from_client;
    /* A client may have other servers, each in a session of its own, whose next decision must see
     * an outcome. So what is for the client waits, first here, then for the ticket. */
    struct queue fresh;
    struct queue unsettled;
    struct ticket settling;
    way_id last_way;
    bool client_done; /* it has sent its last message, and none is held */
    bool over;
};

/* For backends: */

bool proxy_is_full(const struct proxy *proxy);
/* A line for the client's stderr, which is dropped if the client is not keeping up. */
void proxy_remark(struct proxy *proxy, struct span text);
/* Fails what still waits, with `why`, and has the client exit. */
void proxy_end(struct proxy *proxy, int status, const char *why);
