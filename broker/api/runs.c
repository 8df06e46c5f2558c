/* `command.run`, and the methods that act on a running command. */
#include <signal.h>
#include <sys/param.h>

#include "broker/api/api.h"
#include "broker/api/params.h"
#include "common/clock.h"
#include "common/members.h"
#include "common/text.h"

enum {
    MOST_AT_ONCE = 256,
    MOST_WORDS = 65536, /* in `argv` */
    MOST_VARIABLES = 4096,
    MOST_REQUEST_BYTES = 4 << 20,
    MOST_KEPT_BYTES = 8 << 20,     /* of each output */
    MOST_WAITING_INPUT = 32 << 20, /* which the shim has been sent, and has not written */
    INPUT_PIECE_BYTES = 1 << 20,
    GATHERED_BYTES = 32 << 10, /* of a buffered stream, before they are sent */
    MOST_REFUSALS = 100,
    MOST_TERMINAL_SIDE = UINT16_MAX,
};

/* A `command.input` that is answered once the shim has written the input up to its end. */
struct input_wait {
    struct rpc *rpc;
    int64_t end;
    TAILQ_ENTRY(input_wait) link;
    struct run_call *run;
};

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

static struct api *api_of(const struct run_call *run)
{
    return run->rpc->context;
}

static struct run_call *find(const struct api *api, int64_t id)
{
    struct run_call *run;
    LIST_FOREACH (run, &api->runs.commands, link) {
        if (run->request.id == id)
            break;
    }
    return run;
}

static void tell_shim(const struct run_call *run, int64_t type, int64_t first, int64_t second)
{
    struct peer *shim = api_of(run)->loop->shim;
    queue_message(&shim->channel, type, NUMBERS(run->request.id, first, second), NULL);
    peer_send(shim);
}

static void queue_input(struct run_call *run, struct span bytes, bool is_last)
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

/* The loop's clock is coarse, so its timers can be early. */
static void on_deadline(int fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct run_call *run = argument;
    int64_t left = run->due - steady_milliseconds();
    if (left > 0) {
        evtimer_add(run->deadline, &MILLISECONDS(left));
        return;
    }
    run->timed_out = !run->cancelled;
    tell_shim(run, MESSAGE_RUN_KILL, 0, 0);
}

static void on_cancel(struct rpc *rpc)
{
    struct run_call *run = rpc->detail;
    run->cancelled = !run->timed_out;
    tell_shim(run, MESSAGE_RUN_KILL, 0, 0);
}

static void credit_if_due(struct rpc *rpc)
{
    struct run_call *run = rpc->detail;
    if (run->uncredited < RUN_WINDOW_BYTES / 2 || (run->is_streamed && rpc_is_backed_up(rpc)))
        return;
    tell_shim(run, MESSAGE_RUN_CREDIT, run->uncredited, 0);
    run->uncredited = 0;
}

static bool read_environment(json_t *given, struct run_request *request, struct arena *arena,
                             struct error *err)
{
    request->env = arena_new(arena, const char *, json_object_size(given) + 1);
    if (!json_object_get(given, "PWD"))
        request->env[request->env_count++] = arena_printf(arena, "PWD=%s", request->cwd);
    const char *name;
    json_t *value;
    json_object_foreach (given, name, value) {
        const char *text = params_word(value, arena);
        if (!*name || strchr(name, '='))
            return fail(err, "\"%.100s\" in \"env\" cannot be the name of a variable", name);
        if (!text)
            return fail(err, "\"%.100s\" in \"env\" must be a string with no NUL in it", name);
        request->env[request->env_count++] = arena_printf(arena, "%s=%s", name, text);
    }
    return true;
}

static bool read_side(json_t *size, const char *name, int *side, struct error *err)
{
    json_int_t given = number_in(size, name);
    *side = (int)given;
    return (given > 0 && given <= MOST_TERMINAL_SIDE) ||
           fail(err, "a terminal needs \"%s\", from 1 to %d", name, MOST_TERMINAL_SIDE);
}

static bool read_size(json_t *size, struct run_request *request, struct error *err)
{
    return read_side(size, "rows", &request->rows, err) &&
           read_side(size, "columns", &request->columns, err);
}

/* What `command.run` takes that is not in its run_call. */
struct run_options {
    struct span input;
    int64_t timeout;
    const char *call_id;
};

static bool read_run(struct run_call *run, struct run_options *options, struct error *err)
{
    struct rpc *rpc = run->rpc;
    struct run_request *request = &run->request;
    struct string_list argv;
    json_t *env = NULL, *terminal = NULL;
    request->cwd = api_of(run)->options->workspace->root;
    if (!params_read(rpc,
                     PARAMS({"argv", REQUIRED, .strings = &argv}, {"cwd", .word = &request->cwd},
                            {"env", .object = &env}, {"stdin", .bytes = &options->input},
                            {"keep_stdin", .flag = &run->takes_input},
                            {"timeout", .milliseconds = &options->timeout},
                            {"stream", .flag = &run->is_streamed},
                            {"buffered", .flag = &run->is_buffered},
                            {"terminal", .object = &terminal}, {"agent", .string = &run->agent},
                            {"call_id", .string = &options->call_id}),
                     err))
        return false;
    request->is_streamed = run->is_streamed && !run->is_buffered;
    request->argv = argv.items;
    request->argc = argv.count;
    request->has_input = options->input.data || run->takes_input;
    return (argv.count || fail(err, "\"argv\" must at least name a program")) &&
           (request->cwd = run_calls_place(rpc, request->cwd, err)) &&
           read_environment(env, request, &rpc->arena, err) &&
           (!terminal || read_size(terminal, request, err)) && api_check_agent(run->agent, err);
}

static const char *limit_passed(const struct run_call *run, const struct buffer *payload)
{
    if (run->request.argc > MOST_WORDS || run->request.env_count > MOST_VARIABLES + 1 ||
        payload->size > MOST_REQUEST_BYTES)
        return "a command may have 65,536 arguments and 4,096 variables, of 4 MiB in all; pass "
               "the rest in a file";
    if (api_of(run)->runs.command_count == MOST_AT_ONCE)
        return "a session runs 256 commands at once; wait for some, or cancel them";
    return NULL;
}

static void set_deadline(struct run_call *run, int64_t milliseconds)
{
    run->due = steady_milliseconds() + 1 + milliseconds; /* part of this one has passed */
    run->deadline = evtimer_new(api_of(run)->loop->base, on_deadline, run);
    evtimer_add(run->deadline, &MILLISECONDS(milliseconds));
}

static bool start_run(struct rpc *rpc, struct error *err)
{
    struct api *api = rpc->context;
    struct run_call *run = arena_new(&rpc->arena, struct run_call, 1);
    struct run_options options = {0};
    *run = (struct run_call){rpc, {.id = ++api->runs.last_id}};
    if (!read_run(run, &options, err))
        return false;
    if (!run_calls_have_sandbox(rpc) || !call_ids_claim(&api->call_ids, rpc, options.call_id))
        return true;
    cleanup_buffer struct buffer payload = {0};
    run_request_put(&payload, &run->request);
    const char *limit = limit_passed(run, &payload);
    if (limit) {
        rpc_fail(rpc, RPC_OVER_LIMIT, limit, NULL);
        return true;
    }
    if (options.timeout)
        set_deadline(run, options.timeout);
    TAILQ_INIT(&run->inputs);
    run->refusals = json_array();
    LIST_INSERT_HEAD(&api->runs.commands, run, link);
    api->runs.command_count++;
    rpc->detail = run;
    rpc->on_cancel = on_cancel;
    rpc->on_drained = credit_if_due;
    channel_queue(&api->loop->shim->channel, MESSAGE_RUN, &payload);
    if (options.input.data || (run->request.rows && !run->takes_input))
        queue_input(run, options.input.data ? options.input : SPAN(""), !run->takes_input);
    peer_send(api->loop->shim);
    return true;
}

/* Fails the call, and returns NULL, unless `id` is of a command that its connection started. */
static struct run_call *target_of(struct rpc *rpc, json_t *id)
{
    struct rpc *target = rpc_find(rpc, id);
    if (target && target->on_drained == credit_if_due)
        return target->detail;
    rpc_fail(rpc, RPC_NOT_FOUND, "this connection has no running command with that \"request\"",
             NULL);
    return NULL;
}

static void answer_inputs(struct run_call *run)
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
    queue_input(run, data, is_last);
    peer_send(api_of(run)->loop->shim);
    struct input_wait *wait = rpc->detail = arena_new(&rpc->arena, struct input_wait, 1);
    *wait = (struct input_wait){rpc, run->input_sent, .run = run};
    rpc->on_cancel = on_input_cancelled;
    TAILQ_INSERT_TAIL(&run->inputs, wait, link);
    answer_inputs(run);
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
        tell_shim(run, MESSAGE_RUN_SIGNAL, number, 0);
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
        !read_size(rpc->params, &size, err))
        return false;
    struct run_call *run = target_of(rpc, id);
    if (!run)
        return true;
    if (!run->request.rows)
        return fail(err, "that command has no terminal; start it with \"terminal\"");
    tell_shim(run, MESSAGE_RUN_RESIZE, size.rows, size.columns);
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
        tell_shim(run, MESSAGE_RUN_CLOSE, string_equal(stream, "stdout") ? RUN_STDOUT : RUN_STDERR,
                  0);
        rpc_reply(rpc, json_object());
    }
    return true;
}

const struct rpc_method command_methods[] = {
    {"command.run", start_run},       {"command.input", start_input},
    {"command.signal", start_signal}, {"command.resize", start_resize},
    {"command.close", start_close},   {0},
};

/* One byte past the limit is kept, to show whether the cut would split a character. */
static void keep(struct run_call *run, struct buffer *kept, struct span bytes)
{
    if (kept->size > MOST_KEPT_BYTES)
        return;
    buffer_add(kept, bytes.data, MIN(bytes.size, MOST_KEPT_BYTES + 1 - kept->size));
    run->truncated |= kept->size > MOST_KEPT_BYTES;
}

static json_t *describe_kept(const struct buffer *kept)
{
    return wire_from_bytes(utf8_prefix(buffer_span(kept), MOST_KEPT_BYTES));
}

static void pass_on(struct run_call *run, enum run_stream stream, struct span bytes)
{
    struct buffer *kept = &run->kept[stream];
    if (run->is_buffered && (kept->size || bytes.size < GATHERED_BYTES)) {
        buffer_add(kept, bytes.data, bytes.size);
        if (kept->size < GATHERED_BYTES)
            return;
        bytes = buffer_span(kept);
    }
    rpc_notify(run->rpc, "command.output",
               json_pack("{s:s,s:o}", "stream", stream == RUN_STDOUT ? "stdout" : "stderr", "data",
                         wire_from_bytes(bytes)));
    buffer_free(kept);
}

static void add_output(struct run_call *run, enum run_stream stream, struct span bytes)
{
    if (run->is_streamed)
        pass_on(run, stream, bytes);
    else
        keep(run, &run->kept[stream], bytes);
}

static bool on_output(struct run_call *run, struct reader *payload)
{
    enum run_stream stream = reader_below(payload, RUN_STREAM_COUNT);
    struct span bytes = reader_bytes(payload);
    /* An empty message would use no credit, and so could come without end. */
    if (!reader_finished(payload) || !bytes.size ||
        (run->uncredited += bytes.size) > RUN_WINDOW_BYTES + 3 * RUN_LAST_BYTES)
        return false;
    add_output(run, stream, bytes);
    credit_if_due(run->rpc);
    return true;
}

static bool on_fed(struct run_call *run, struct reader *payload)
{
    run->input_written = reader_below(payload, run->input_sent + 1);
    answer_inputs(run);
    return reader_finished(payload);
}

static json_t *describe_end(const struct run_call *run, int status, bool was_killed)
{
    return json_pack("{s:i,s:o,s:o,s:b,s:o,s:O,s:b,s:b,s:b}", "status", status, "stdout",
                     describe_kept(&run->kept[RUN_STDOUT]), "stderr",
                     describe_kept(&run->kept[RUN_STDERR]), "truncated", run->truncated, "action",
                     number_or_null(run->action), "refusals", run->refusals, "refused",
                     status == EXIT_REFUSED && json_array_size(run->refusals), "timed_out",
                     was_killed && run->timed_out, "cancelled", was_killed && run->cancelled);
}

static json_t *describe_limits(const struct run_call *run)
{
    json_t *names = json_array();
    for (enum ceiling ceiling = 0; ceiling < CEILING_COUNT; ceiling++) {
        if (run->limits_hit & 1U << ceiling)
            json_array_append_new(names, json_string(ceiling_name(ceiling)));
    }
    return names;
}

/* Leaves only its call to be answered. */
static void release(struct run_call *run)
{
    run->input_written = run->input_sent;
    answer_inputs(run);
    drop_event(&run->deadline);
    for (size_t i = 0; i < RUN_STREAM_COUNT; i++)
        buffer_free(&run->kept[i]);
    json_decref(run->refusals);
    LIST_REMOVE(run, link);
    api_of(run)->runs.command_count--;
}

static void reply(struct run_call *run, int status, bool was_killed)
{
    json_t *result = describe_end(run, status, was_killed);
    if (run->limits_hit)
        json_object_set_new(result, "limits", describe_limits(run));
    release(run);
    rpc_reply(run->rpc, result);
}

/* The reply is sent after this turn of the loop, which commits the outcomes that came before it. */
static bool on_ended(struct run_call *run, struct reader *payload)
{
    int status = reader_below(payload, UINT8_MAX + 1);
    bool was_killed = reader_int(payload);
    int failure = reader_below(payload, RUN_ERRNO_LIMIT);
    bool lacks_folder = reader_int(payload);
    if (!reader_finished(payload))
        return false;
    network_catch_up(api_of(run)->loop->network);
    if (!failure) {
        /* It may have ended by itself while the kill was on its way. */
        reply(run, status, was_killed && status == 128 + SIGKILL);
        return true;
    }
    release(run);
    run_calls_fail(run->rpc, lacks_folder ? "start in" : "start",
                   lacks_folder ? run->request.cwd : run->request.argv[0], failure);
    return true;
}

bool run_calls_on_shim(struct api *api, struct message *message)
{
    struct reader *payload = &message->payload;
    struct run_call *run = find(api, reader_int(payload));
    if (!run)
        return false;
    if (message->type == MESSAGE_RUN_OUTPUT)
        return on_output(run, payload);
    return message->type == MESSAGE_RUN_FED ? on_fed(run, payload) : on_ended(run, payload);
}

static const char *agent_of_run(void *api, int64_t id)
{
    const struct run_call *run = find(api, id);
    return run ? run->agent : NULL;
}

static void on_verdict(void *api, const struct action *action, const struct verdict *verdict)
{
    struct run_call *run = find(api, action->run);
    if (!run)
        return;
    if (!action->parent && string_equal(action->name, SHELL_EXEC))
        run->action = verdict->action;
    if (!verdict->allowed && !action->approval.withdrawn &&
        json_array_size(run->refusals) < MOST_REFUSALS)
        json_array_append_new(run->refusals, api_describe_refusal(verdict));
}

void run_calls_tell_hit(struct api *api, int64_t id, enum ceiling ceiling, const char *message)
{
    struct run_call *run;
    LIST_FOREACH (run, &api->runs.commands, link) {
        if ((id && run->request.id != id) || run->limits_hit & 1U << ceiling)
            continue;
        run->limits_hit |= 1U << ceiling;
        add_output(run, RUN_STDERR,
                   span_of(arena_printf(&run->rpc->arena, "weir: %s%s\n", message,
                                        run->request.rows ? "\r" : "")));
    }
}

void run_calls_start(struct api *api)
{
    api->decider->runs = (struct run_watcher){api, agent_of_run, on_verdict};
}

void run_calls_stop(struct api *api)
{
    for (struct run_call *run; (run = LIST_FIRST(&api->runs.commands));) {
        run->cancelled = !run->timed_out && !api->loop->hits.is_ending;
        reply(run, 128 + SIGKILL, true);
    }
}
