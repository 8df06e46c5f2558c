/* `weir hook`, but for finding a session outside a sandbox. It uses no jansson, so that the static
 * program which stands for `weir` in an image can have it too. */
#pragma once

#include "broker/cli/cli.h"
#include "broker/hook/event.h"

struct hook {
    struct hook_event event;
    struct arena arena;
};

/* The way to a session. */
struct hook_route {
    const struct cli_option *options; /* beside --timeout */
    /* Returns a socket. After a tool it may fail with ESRCH, if no session can know of the call. */
    int (*connect)(struct hook *hook, void *context, struct error *err);
    void *context;
    const char *const *agent; /* once the options are read, to name in each call; or NULL */
    size_t most_message_bytes;
};

/* `argv` starts with "hook". It returns 0, or else ends the process. */
int hook_run(char **argv, const struct hook_route *route);
/* The same, through the endpoint of the sandbox that it runs in. */
int hook_run_inside(char **argv);
