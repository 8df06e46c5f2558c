/* The methods that act on a command while it runs: input, signals and its terminal's size. */
#include <signal.h>
#include <sys/param.h>

#include "broker/api/params.h"
#include "broker/api/run_call.h"
#include "common/members.h"

enum {
    MOST_WAITING_INPUT = 32 << 20, /* which the shim has been sent, and has not written */
    INPUT_PIECE_BYTES = 1 << 20,
    MOST_TERMINAL_SIDE = UINT16_MAX,
};

/* A `command.input` that is answered once the shim has written the input up to its end. */
struct input_wait {
    struct rpc *rpc;
    int64_t end;
    TAILQ_ENTRY(input_wait) link;
    struct run_call *run;
};

void run_tell_shim(const struct run_call *run, int64_t type, int64_t first, int64_t second)
{
    struct peer *shim = api_of(run)->loop->shim;
    queue_message(&shim->channel, type, NUMBERS(run->request.id, first, second), NULL);
    peer_send(shim);
}

void run_queue_input(struct run_call *run, struct span bytes, bool is_last)
{
    run->input_sent += bytes.size;
    run->takes_input = !is_last;
    do {
        struct span piece = {bytes.data, MIN(bytes.size, INPUT_PIECE_BYTES)};
        bytes = span_after(bytes, piece.size);
        queue_bytes(&api_of(run)->loop->shim->channel, MESSAGE_RUN_INPUT, run->request.id,
                    is_last && !bytes.size, piece);
    } while (bytes.size);
}

static bool read_side(json_t *size, const char *name, int *side, struct error *err)
{
    json_int_t given = number_in(size, name);
    *side = (int)given;
    return (given > 0 && given <= MOST_TERMINAL_SIDE) ||
           fail(err, "a terminal needs \"%s\", from 1 to %d", name, MOST_TERMINAL_SIDE);
}

bool run_read_size(json_t *size, struct run_request *request, struct error *err)
{
    return read_side(size, "rows", &request->rows, err) &&
           read_side(size, "columns", &request->columns, err);
}

/* Fails the call, and returns NULL, unless `id` is of a command that its connection started. */
static struct run_call *target_of(struct rpc *rpc, json_t *id)
{
    struct run_call *run = run_call_of(rpc_find(rpc, id));
    if (run)
        return run;
    rpc_fail(rpc, RPC_NOT_FOUND, "this connection has no running command with that \"request\"",
             NULL);
    return NULL;
}

void run_answer_inputs(struct run_call *run)
{
    for (struct input_wait *wait;
         (wait = TAILQ_FIRST(&run->inputs)) && wait->end <= run->input_written;) {
        TAILQ_REMOVE(&run->inputs, wait, link);
        rpc_reply(wait->rpc, json_object());
    }
}

static void on_input_cancelled(struct rpc *rpc)
{
    struct input_wait *wait = rpc->detail;
    TAILQ_REMOVE(&wait->run->inputs, wait, link);
    rpc_fail(rpc, RPC_CANCELLED, "the wait was cancelled, but the input is on its way", NULL);
}

static bool start_input(struct rpc *rpc, struct error *err)
{
    json_t *id;
    struct span data = SPAN("");
    bool is_last = false;
    if (!params_read(rpc,
                     PARAMS({"request", REQUIRED, .json = &id}, {"data", .bytes = &data},
                            {"close", .flag = &is_last}),
                     err))
        return false;
    struct run_call *run = target_of(rpc, id);
    if (!run)
        return true;
    if (!run->takes_input)
        return fail(err, "that command's input has ended; \"keep_stdin\" keeps it open");
    if (run->input_sent - run->input_written + data.size > MOST_WAITING_INPUT) {
        rpc_fail(rpc, RPC_OVER_LIMIT,
                 "32 MiB may wait for a command to read it; await the replies to earlier input",
                 NULL);
        return true;
    }
    run_queue_input(run, data, is_last);
    peer_send(api_of(run)->loop->shim);
    struct input_wait *wait = rpc->detail = arena_new(&rpc->arena, struct input_wait, 1);
    *wait = (struct input_wait){rpc, run->input_sent, .run = run};
    rpc->on_cancel = on_input_cancelled;
    TAILQ_INSERT_TAIL(&run->inputs, wait, link);
    run_answer_inputs(run);
    return true;
}

static bool start_signal(struct rpc *rpc, struct error *err)
{
    json_t *id;
    int64_t number;
    if (!params_read(
            rpc,
            PARAMS({"request", REQUIRED, .json = &id}, {"signal", REQUIRED, .number = &number}),
            err))
        return false;
    if (number < 1 || number >= NSIG)
        return fail(err, "\"signal\" must be from 1 to %d", NSIG - 1);
    struct run_call *run = target_of(rpc, id);
    if (run) {
        run_tell_shim(run, MESSAGE_RUN_SIGNAL, number, 0);
        rpc_reply(rpc, json_object());
    }
    return true;
}

static bool start_resize(struct rpc *rpc, struct error *err)
{
    json_t *id, *side;
    struct run_request size;
    if (!params_read(rpc,
                     PARAMS({"request", REQUIRED, .json = &id}, {"rows", .json = &side},
                            {"columns", .json = &side}),
                     err) ||
        !run_read_size(rpc->params, &size, err))
        return false;
    struct run_call *run = target_of(rpc, id);
    if (!run)
        return true;
    if (!run->request.rows)
        return fail(err, "that command has no terminal; start it with \"terminal\"");
    run_tell_shim(run, MESSAGE_RUN_RESIZE, size.rows, size.columns);
    rpc_reply(rpc, json_object());
    return true;
}

static bool start_close(struct rpc *rpc, struct error *err)
{
    json_t *id;
    const char *stream;
    if (!params_read(
            rpc,
            PARAMS({"request", REQUIRED, .json = &id}, {"stream", REQUIRED, .string = &stream}),
            err))
        return false;
    if (!string_is_among(stream, (const char *[]){"stdout", "stderr", NULL}))
        return fail(err, "\"stream\" must be \"stdout\" or \"stderr\"");
    struct run_call *run = target_of(rpc, id);
    if (run) {
        run_tell_shim(run, MESSAGE_RUN_CLOSE,
                      string_equal(stream, "stdout") ? RUN_STDOUT : RUN_STDERR, 0);
        rpc_reply(rpc, json_object());
    }
    return true;
}

const struct rpc_method command_control_methods[] = {
    {"command.input", start_input},
    {"command.signal", start_signal},
    {"command.resize", start_resize},
    {"command.close", start_close},
    {0},
};
