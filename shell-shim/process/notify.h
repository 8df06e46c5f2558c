/* System calls that the filter has handed to the shim. */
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
