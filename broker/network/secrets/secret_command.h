/* Runs a secret's command on the host, without holding up the event loop. */
#pragma once

#include "broker/network/secrets/secret_sources.h"
#include "broker/session/watch.h"

struct secret_command {
    /* `failure` is NULL if it exited with 0. `output` is wiped afterwards. */
    void (*on_end)(void *context, struct span output, const char *failure);
    void *context;

    pid_t pid; /* or 0 if it is not running */
    struct event *exited;
    struct event *timeout;
    struct event *output_ready;
    struct event *errors_ready;
    struct buffer output;
    struct buffer errors; /* the start of the latest run's stderr, if that failed */
};

bool secret_command_start(struct secret_command *command, const char *line,
                          struct command_place place, struct event_base *base,
                          struct error *err) MUST_CHECK;
/* Ends it if it is running, with no call to `on_end`. */
void secret_command_free(struct secret_command *command);
