/* A second review with the files of the first, and a session on it with the same settings. */
#pragma once

#include "broker/review/overlay.h"
#include "broker/session/session.h"

#define FORK_MARK "fork" /* in the folder of a review that began as one */

/* Keeps what a fork needs in order to start as this session did. */
bool fork_save_settings(const struct review *review, const struct session_options *options,
                        struct error *err) MUST_CHECK;

/* `weir session start`, while it runs. Set the first three members. */
struct fork {
    const char *state_root;
    const char *name;  /* or NULL, to have one made up */
    const char *label; /* of the snapshot to start from, or NULL for the files as they are */
    struct arena arena;
    pid_t starter;
    int output, errors;
};

/* Copies `origin`, which is open, and begins to start the session. `overlay` is the caller's own,
 * if it is in one. */
bool fork_begin(struct fork *fork, const struct review *origin, const struct overlay *overlay,
                struct error *err) MUST_CHECK;
/* Waits for `starter`, and returns the new session's `session.info`. If it did not start, the copy
 * is removed. */
json_t *fork_finish(struct fork *fork, struct error *err);
void fork_free(struct fork *fork);
