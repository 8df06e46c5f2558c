/* The sandboxes that a server has made, from their start until their keepers have exited. */
#pragma once

#include "broker/api/client.h"
#include "broker/serve/server.h"

struct sandbox {
    TAILQ_ENTRY(sandbox) link;
    struct server *server;
    const char *id;        /* and its session's name */
    const char *workspace; /* NULL until it is ready */
    const char *ending;    /* why, as in "was destroyed", or NULL while it is wanted */
    size_t errand_count;
    int64_t started_at, used_at; /* in steady milliseconds */
    /* Each of these is answered by `tell`: when it is ready or has failed, and when it has gone. */
    struct rpc *creator, *destroyer;
    void (*tell)(struct rpc *rpc, const struct sandbox *sandbox);

    pid_t keeper;
    struct api_client channel;
    struct event *news, *exited, *timer;
    struct arena arena;
};

/* Fails past the operator's limit. */
struct sandbox *sandbox_create(struct server *server, struct error *err);
/* Fails, and says what became of it, unless it is ready for use. */
struct sandbox *sandbox_find(const struct server *server, const char *id, struct error *err);
bool sandbox_is_usable(const struct sandbox *sandbox);

/* Returns a socket for its API. It is not idle until sandbox_release. */
int sandbox_connect(struct sandbox *sandbox, struct error *err);
void sandbox_release(struct server *server, const char *id);

/* Has it end soon. */
void sandbox_end(struct sandbox *sandbox, const char *why);
/* Once no call is left: ends them all, and waits. */
void sandboxes_close(struct server *server);
