/* Helpers for processes and their scheduling. */
#pragma once

#include <sched.h>
#include <spawn.h>
#include <stdbool.h>

enum {
    FIRST_GIVEN_FD = 3,
    MAX_GIVEN_FDS = 6,
};

/* In a child: numbers copies of `fds` from FIRST_GIVEN_FD on, and closes all after them, with
 * close_range's `flags`. It allocates nothing, so it may follow a vfork. Sets errno. */
bool give_descriptors(const int *fds, int count, int flags);

/* As posix_spawn, with no signal blocked or ignored. `flags` are further POSIX_SPAWN_ ones. */
int spawn_with_default_signals(pid_t *pid, const char *program,
                               const posix_spawn_file_actions_t *files, short flags,
                               char *const argv[], char *const env[]);

/* Returns a child that has exited already, or -1. It sends no signal; reap it with __WALL. `flags`
 * are clone's, and `pidfd` is for CLONE_PIDFD. */
pid_t start_empty_child(int flags, int *pidfd);

/* Those of `numbers` that this process was not told to ignore, as by nohup. */
sigset_t signals_not_ignored(const int *numbers, size_t count);

/* Blocks or unblocks one, in the calling thread. */
void mask_signal(int how, int number);
/* As kill, for a signal that this process has blocked but is to obey this once. */
void send_blocked_signal(pid_t target, int number);
/* A shell gives up its script or loop only if Ctrl-C reached it too and killed its command. So if
 * that gave a sandboxed command its `status`, this process dies of it as well. It was either
 * `signalled`, or the key was `typed` on a raw terminal, which kept it from the shell too. */
void pass_on_interrupt(int status, bool signalled, bool typed);

/* Returns 0 or an errno. */
int start_detached_thread(void *(*run)(void *), void *argument);

/* After a fork, where both have work to do at once. The scheduler tends to queue a child behind its
 * parent for a millisecond or more, even with another processor idle. */
void move_off_processor(pid_t child);

/* Asks the scheduler to run the calling thread sooner when it wakes, for no greater share of the
 * processor. Linux 6.12 and later do; others ignore it. Children inherit it. */
void prefer_prompt_wakeups(void);

/* Raises this process's limit on open files, as far as it may. */
void allow_many_files(void);
