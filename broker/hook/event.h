/* Turns what an agent sends to its hook into calls of the API. */
#pragma once

#include "broker/hook/dialect.h"

enum moment {
    NOT_ABOUT_A_TOOL,
    BEFORE_TOOL,
    AFTER_TOOL,
};

/* Set the first three members, and free `calls`. */
struct hook_event {
    const struct dialect *dialect;
    const char *agent; /* or NULL for the session's */
    size_t most_bytes; /* of a call: at least 256 KiB */

    enum moment moment;
    const char *folder; /* where the agent says that it works, or NULL */
    const char *tag;
    /* One on each line, none with the id 0. A patch has one for each of its files. */
    struct buffer calls;
};

/* `input` is any bytes. It may set `moment` and then fail. */
bool hook_event_read(struct hook_event *event, struct span input, struct arena *arena,
                     struct error *err) MUST_CHECK;
/* A line that says of one of `calls`, which was allowed, that it did not happen. */
struct span hook_event_withdraw(const struct hook_event *event, size_t index, struct arena *arena);
