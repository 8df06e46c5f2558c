/* `command.run`, from its request to its reply. */
#include <signal.h>
#include <sys/param.h>

#include "broker/api/params.h"
#include "broker/api/run_call.h"
#include "common/clock.h"
#include "common/members.h"
#include "common/text/text.h"

enum {
    MOST_AT_ONCE = 256,
    MOST_WORDS = 65536, /* in `argv` */
    MOST_VARIABLES = 4096,
    MOST_REQUEST_BYTES = 4 << 20,
    MOST_KEPT_BYTES = 8 << 20, /* of each output */
    GATHERED_BYTES = 32 << 10, /* of a buffered stream, before they are sent */
    MOST_REFUSALS = 100,
};

static struct run_call *find(const struct api *api, int64_t id)
{
    struct run_call *run;
    LIST_FOREACH (run, &api->runs.commands, link) {
        if (run->request.id == id)
            break;
    }
    return run;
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
    run_tell_shim(run, MESSAGE_RUN_KILL, 0, 0);
}

static void on_cancel(struct rpc *rpc)
{
    struct run_call *run = rpc->detail;
    run->cancelled = !run->timed_out;
    run_tell_shim(run, MESSAGE_RUN_KILL, 0, 0);
}

static void credit_if_due(struct rpc *rpc)
{
    struct run_call *run = rpc->detail;
    if (run->uncredited < RUN_WINDOW_BYTES / 2 || (run->is_streamed && rpc_is_backed_up(rpc)))
        return;
    run_tell_shim(run, MESSAGE_RUN_CREDIT, run->uncredited, 0);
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
                            {"buffered", .flag = &run->is_buffered}, {"raw", .flag = &run->is_raw},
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
           (!terminal || run_read_size(terminal, request, err)) && api_check_agent(run->agent, err);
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
        run_queue_input(run, options.input.data ? options.input : SPAN(""), !run->takes_input);
    peer_send(api->loop->shim);
    return true;
}

const struct rpc_method command_methods[] = {{"command.run", start_run}, {0}};

struct run_call *run_call_of(const struct rpc *rpc)
{
    return rpc && rpc->on_drained == credit_if_due ? rpc->detail : NULL;
}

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
    const char *name = stream == RUN_STDOUT ? "stdout" : "stderr";
    if (run->is_raw)
        rpc_notify_raw(run->rpc, "command.output", json_pack("{s:s}", "stream", name), bytes);
    else
        rpc_notify(run->rpc, "command.output",
                   json_pack("{s:s,s:o}", "stream", name, "data", wire_from_bytes(bytes)));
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
    run_answer_inputs(run);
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
    run_answer_inputs(run);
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
