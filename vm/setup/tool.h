/* Runs the system's programs, from its own folders and never from PATH, which may lead through a
 * folder that an agent writes. */
#pragma once

#include <signal.h>

#include "common/arena.h"
#include "common/buffer.h"

struct tool_run {
    const char *const *argv;
    const char *package; /* that provides the program */
    const char *folder;  /* to run in, or NULL */
    struct span input;
    struct buffer *output;          /* or NULL to show it on stdout */
    const char *input_file;         /* in place of `input` */
    const char *const *environment; /* or NULL for this process's */
    bool may_find_nothing;          /* so a status of 1 is no failure, as with grep */
};

/* The program's path, or NULL. */
const char *tool_find(const char *name, struct arena *arena);

/* Fails with what the program said on stderr, with ENOENT if it is not installed, or with EINTR if
 * a held signal arrives. None of its processes is left. */
bool tool_run(const struct tool_run *run, struct error *err) MUST_CHECK;

/* Puts off the signals that would end this process, so that it can tidy up first. They take effect
 * when the returned mask is restored. */
sigset_t tool_hold_signals(void);
void tool_release_signals(const sigset_t *mask);
