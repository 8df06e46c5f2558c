/* The namespaces in which QEMU, virtiofsd and the relay run. They have no network, and hold the
 * host's programs and the plan's files, guarded as in any sandbox. The user is root there, which
 * virtiofsd needs, but owns nothing more for that. */
#pragma once

#include "common/arena.h"
#include "common/process.h"
#include "shell-shim/sandbox/guards.h"
#include "vm/host/console.h"

struct jail {
    bool as_root; /* the user is the host's root too */
    struct guards guards;
    int log;                 /* the helpers' stderr */
    struct console *console; /* reads `log` */
};

#define JAIL_KERNEL "/kernel"

/* Makes it the caller's root, with the file `kernel` in it. The caller is its pid 1. */
bool jail_enter(struct jail *jail, const struct plan *plan, enum accel accel, int kernel,
                struct error *err) MUST_CHECK;

/* For give_descriptors. */
struct given_fds {
    const int *items;
    int count;
};

#define GIVEN(...) \
    ((struct given_fds){(const int[]){__VA_ARGS__}, COUNT_OF(((int[]){__VA_ARGS__}))})

enum jail_role {
    ROLE_VMM, /* sees none of the plan's files */
    /* Is to make VIEW_FOLDER its root. Its last descriptor is not for the program, but a channel
     * that gets one message, with the listener of root's filter if there is one. */
    ROLE_FILE_SERVER,
};

/* Runs a program, confined. If that fails, it says why in `log` and exits. */
pid_t jail_spawn(const struct jail *jail, enum jail_role role, const char *const *argv,
                 struct given_fds fds, struct error *err);

/* If that program has ended, reaps it, adds how it ended to `err`, and returns true. */
bool jail_add_ending(const char *name, pid_t pid, struct error *err);

/* In a fork: keeps the standard streams, and leaves it no files but the granted sockets, which are
 * named by their numbers. */
bool jail_confine_relay(const struct jail *jail, struct given_fds fds,
                        struct error *err) MUST_CHECK;
