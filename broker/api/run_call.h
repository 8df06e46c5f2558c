/* A running command, as runs.c and run_controls.c share it. */
#pragma once

#include "broker/api/api.h"

/* It is in its call's arena. */
struct run_call {
    struct rpc *rpc;
    struct run_request request;
    const char *agent;
    struct event *deadline; /* or NULL */
    int64_t due;            /* steady milliseconds */
    bool timed_out;
    bool cancelled;

    bool is_streamed;
    bool is_buffered;
    bool is_raw;
    struct buffer kept[RUN_STREAM_COUNT]; /* for the reply */
    bool truncated;
    int64_t uncredited; /* bytes of output */

    bool takes_input;
    int64_t input_sent;
    int64_t input_written;
    TAILQ_HEAD(, input_wait) inputs;

    int64_t action;
    json_t *refusals;
    unsigned limits_hit; /* a bit for each enum ceiling */
    LIST_ENTRY(run_call) link;
};

static inline struct api *api_of(const struct run_call *run)
{
    return run->rpc->context;
}

/* NULL unless `rpc` is a `command.run` that has started one, as a retry has not. */
struct run_call *run_call_of(const struct rpc *rpc);

void run_tell_shim(const struct run_call *run, int64_t type, int64_t first, int64_t second);
/* Sets the size of the request's terminal. */
bool run_read_size(json_t *size, struct run_request *request, struct error *err) MUST_CHECK;
/* The caller sends it. */
void run_queue_input(struct run_call *run, struct span bytes, bool is_last);
/* Answers each `command.input` whose data the shim has written. */
void run_answer_inputs(struct run_call *run);
