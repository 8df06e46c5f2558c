/* The secrets' values, loaded when a request needs them. */
#pragma once

#include <event2/event.h>

#include "broker/config/config.h"
#include "broker/network/secrets/secret_text.h"
#include "broker/view/view.h"

struct secrets {
    const struct config *config;
    const struct view *view;
    void (*on_loaded)(void *context); /* a command has ended, well or badly */
    void *context;
    struct event_base *base;
    struct secret *all;
    int64_t files_known_until;
};

/* What one request has to do with them. Each set is of their indices. */
struct secret_use {
    uint64_t listed;  /* by its host: their values are to be scrubbed from the response */
    uint64_t carried; /* of those */
    int64_t asked_at;
    int64_t collected_at;
};

/* Checks the sources, but reads no value: the shim is yet to be forked. */
bool secrets_open(struct secrets *secrets, struct error *err) MUST_CHECK;
/* Shows on a terminal what failed commands had to say, and wipes all. */
void secrets_close(struct secrets *secrets);

/* Whatever the gateway asks for, a secret goes only to its own hosts, and only over HTTPS, and only
 * for its owner. */
struct secret_use secrets_use(const struct secrets *secrets, const struct net_request *request);
/* The set of the names of those carried, or absent. */
struct value secrets_names(const struct secrets *secrets, const struct secret_use *use,
                           struct arena *arena);

/* Starts the commands that are needed. Returns false while there is one to wait for. */
bool secrets_prepare(struct secrets *secrets, const struct secret_use *use);
/* Straight after that returned true. The values last until the next call of any of these. */
bool secrets_collect(struct secrets *secrets, struct secret_use *use, struct secret_values *values,
                     struct arena *arena, struct error *err) MUST_CHECK;
/* All values but those that a command has yet to give, none as current. They last as above. Files
 * are read at most once a second for this. */
struct secret_values secrets_known(struct secrets *secrets, struct arena *arena);
/* The upstream has answered 401. */
void secrets_rejected(struct secrets *secrets, const struct secret_use *use);
