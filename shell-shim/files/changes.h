/* Writes and deletions under policy, as the shim's loop sees them. It copies each call, gives it to
 * the clerk, and asks the broker about the actions that the clerk finds in it. */
#pragma once

#include "shell-shim/commands/runs.h"
#include "shell-shim/files/clerk.h"

/* All zeroes judges nothing, and every function may be called on that. */
struct changes {
    const struct plan *plan;
    struct channel *broker;
    struct tasks *tasks;
    struct runs *runs;
    struct clerk clerk;
    VEC(struct change *) waiting; /* for a verdict, or to be tried again */
    int64_t last_ticket;
    bool leaves_to_callers; /* since a program has used Landlock */
    bool is_ending;
};

/* Does nothing unless the plan's rules name writes or deletions. See clerk_start. */
bool changes_start(struct changes *changes, struct runs *runs, struct error *err) MUST_CHECK;

/* Returns false, having done nothing, for a call of another kind. */
bool changes_on_call(struct changes *changes, const struct call *call);
/* MESSAGE_FS_VERDICT or MESSAGE_FS_HELD. */
void changes_on_reply(struct changes *changes, struct message message);

/* Reports all that has happened to files by now. Before any decision but that on a change. */
void changes_catch_up(struct changes *changes);
/* Before each waitpid, so that what a command wrote is reported before its end is. */
void changes_before_reaping(struct changes *changes);

/* What to poll, or -1, and for how many milliseconds at most, or -1. */
int changes_fd(const struct changes *changes);
int changes_timeout(const struct changes *changes);
/* At each turn. `is_ready` is for that descriptor. */
void changes_advance(struct changes *changes, bool is_ready);
/* Once nothing runs in the sandbox. */
void changes_finish(struct changes *changes);
