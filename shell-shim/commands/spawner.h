/* A thread of the shim that has confined itself as a command is confined, and starts every command
 * of a session that takes more than one. They thus share one listener and one Landlock domain, and
 * nothing in the sandbox can kill or imitate what starts them. It has descriptors of its own, so a
 * command inherits none of the shim's. */
#pragma once

#include "shell-shim/commands/file_call.h"
#include "shell-shim/commands/job.h"

enum spawn_step {
    SPAWN_CREATE,
    SPAWN_ENTER_FOLDER,
    SPAWN_EXEC,
};

/* Until its exec, a command's process shares the shim's memory, and has every signal blocked. The
 * shim must give it its mask when the exec stops. */
struct spawn {
    const char *cwd;
    char *const *argv;
    char *const *env;
    bool has_terminal;

    _Atomic pid_t pid; /* is set before the process runs */
    /* These may be read once the process has ended, or the order has come back. */
    int failure; /* an errno, or 0 */
    enum spawn_step step;
    bool program_exists;
};

/* One member is set. A file call comes back when it is done, and a spawn if it got no process. */
struct order {
    struct spawn *spawn;
    struct file_call *file_call;
};

/* Starts the thread, and the plan's command if it has one. Sets `*listener`, and returns the socket
 * for orders. */
int spawner_start(struct job *job, const struct plan *plan, int *listener, struct error *err);
/* `streams` are copied, and are NULL for a file call. Sets errno. */
bool spawner_send(int socket, struct order order, const int streams[3]) MUST_CHECK;
/* Takes an order that has come back, without waiting. */
bool spawner_receive(int socket, struct order *order) MUST_CHECK;
