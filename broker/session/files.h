/* Turns what the sandbox does to files into `fs:read`, `fs:write` and `fs:delete` actions. */
#pragma once

#include "broker/session/commands.h"

struct file_use {
    int64_t parent; /* the command that did it, or 0 */
    int64_t run;    /* the API's command that it is part of, or 0 */
    enum file_access access;
    const char *path; /* resolved, as the sandbox sees it. It is copied */
    /* The rename or link that it is part of, if `to` is neither NULL nor "". */
    int64_t call;
    const char *from, *to;
};

/* For any MESSAGE_FS_*. Returns false if it is malformed. */
bool files_on_shim(struct commands *commands, struct message *message);

/* For what has happened already. It is recorded by decider_flush, or else before the next decision,
 * and until then every decision fails. */
void files_note_seen(struct commands *commands, const struct file_use *use);

/* What those make of a use and of its end, for a caller that has no sandbox. */
void files_describe(struct commands *commands, struct action *action, const struct file_use *use);
struct value files_describe_end(struct action *action, bool ok);
