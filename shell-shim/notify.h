/* System calls that the filter has handed to the shim, and the processes that made them. */
#pragma once

#include <linux/seccomp.h>
#include <stdint.h>
#include <sys/types.h>

#include "common/buffer.h"

/* A caller that waits for its answer. */
struct call {
    int listener;
    uint64_t id;
    pid_t thread;
    int number;
    uint64_t args[6];
};

/* Chooses how the kernel wakes the shim. All zeroes is the start. */
struct pacer {
    int64_t last_exec; /* microseconds on the monotonic clock */
    int64_t mean_gap;
    bool hands_over;
};

/* At each exec. */
void pacer_note(struct pacer *pacer, int listener);

/* False if the caller has gone meanwhile. */
bool notify_receive(int listener, struct call *call);
/* Whether the caller still waits, and so whether what was read by its thread id was its own. */
bool call_is_waiting(const struct call *call);
/* Lets the kernel carry the call out. Its pointer arguments may have changed since any check. */
void call_continue(const struct call *call);
/* Answers without the call being made: 0 for success, else an errno. */
void call_answer(const struct call *call, int code);
/* Gives the caller a copy of `fd`. Returns its number there, or -1. */
int call_give_fd(const struct call *call, int fd, bool close_on_exec);
/* The same, as the call's result. If that fails, it sets errno and the call still waits. */
bool call_answer_with_fd(const struct call *call, int fd, bool close_on_exec) MUST_CHECK;

enum {
    SMALLEST_PAGE = 4096
};

/* These move all the bytes, or fail and set errno. */
bool memory_read(pid_t pid, uint64_t address, void *bytes, size_t size);
bool memory_write(pid_t pid, uint64_t address, const void *bytes, size_t size);

struct proc_path {
    char text[48];
};

struct proc_path proc_path(pid_t pid, const char *entry);
/* A path that leads to the file of one of this process's descriptors. */
struct proc_path own_fd_path(int fd);
/* What follows "key:" on any line but the first of a file such as /proc/PID/status, or NULL. */
const char *proc_value(struct buffer *text, const char *key);
/* A number in /proc/PID/status, such as "Tgid", or -1. */
long proc_status(pid_t pid, const char *key);
/* For a process that has no handlers, as after an exec: whether it would die if it ran. */
bool has_fatal_signal_pending(pid_t pid);
/* False once it has exited. A process's first thread then lingers until the others have too. */
bool thread_has_memory(pid_t thread);
/* A copy of one of a thread's descriptors, or -1 with errno. */
int proc_take_fd(pid_t thread, int fd);
