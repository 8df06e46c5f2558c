#include "broker/hook/hook.h"

#include <poll.h>

#include "broker/api/client.h"
#include "broker/hook/guard.h"
#include "common/file.h"
#include "common/text/lines.h"

#define USAGE "weir hook claude|codex|gemini [options]"
#define STALLED "the agent did not finish sending its event on stdin"
#define SILENT "the session does not answer; it may have been stopped"
#define UNSETTLED \
    "the hook's time ran out before a verdict came. The call may need approval (`weir approve`)"

enum {
    MOST_INPUT_BYTES = 128 << 20,
    PROBE_MILLISECONDS = 500,
};

static bool read_timeout(const char *typed, const struct dialect *dialect, struct error *err)
{
    char *end = NULL;
    double seconds = typed ? strtod(typed, &end) : dialect->timeout_seconds;
    if ((end && *end) || !(seconds >= 0.001 && seconds <= MOST_TIMEOUT_SECONDS))
        return fail(err, "--timeout takes seconds, above 0 and up to %d, not '%.100s'",
                    MOST_TIMEOUT_SECONDS, typed);
    guard_set_timeout((int64_t)(seconds * 1000));
    return true;
}

static bool read_arguments(struct hook *hook, char **argv, const struct cli_option *more,
                           struct error *err)
{
    size_t count = 0;
    while (more && more[count].name)
        count++;
    const char *timeout = NULL;
    struct cli_option *options = arena_new(&hook->arena, struct cli_option, count + 2);
    for (size_t i = 0; i < count; i++)
        options[i] = more[i];
    options[count] = (struct cli_option){
        "timeout", "SECONDS", "Block after this long (default: 570, or 50 for gemini)", &timeout};
    const struct cli_syntax syntax = {
        USAGE,
        "Is the agent's hook before and after its tools: reads one event on stdin, and decides\n"
        "and records it as tool:call. Any fault blocks the tool, with status 2.",
        options, 1, 1};
    struct string_list operands;
    if (!cli_parse(&syntax, argv, &operands, &hook->arena, err)) {
        if (!more)
            error_append(err, "\nInside a sandbox its session decides, so the only option is "
                              "--timeout");
        return false;
    }
    for (hook->event.dialect = dialects; hook->event.dialect->name; hook->event.dialect++) {
        if (string_equal(hook->event.dialect->name, operands.items[0]))
            return read_timeout(timeout, hook->event.dialect, err);
    }
    return fail(err, "unknown agent '%.100s'\nUsage: " USAGE, operands.items[0]);
}

static bool read_event(struct hook *hook, const struct hook_route *route, struct error *err)
{
    cleanup_buffer struct buffer input = {0};
    guard_expect_soon(STALLED);
    while (!fd_read_all(STDIN_FILENO, MOST_INPUT_BYTES - input.size, &input, err)) {
        if (err->code != EAGAIN || poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, -1) < 0)
            return fail_within(err, "cannot take the hook's input");
    }
    guard_expect("the hook's time ran out while it read the event");
    hook->event.agent = route->agent ? *route->agent : NULL;
    hook->event.most_bytes = route->most_message_bytes;
    bool read = hook_event_read(&hook->event, buffer_span(&input), &hook->arena, err);
    if (hook->event.moment == AFTER_TOOL)
        guard_set_consequence("The tool has already run, but Weir has not recorded its outcome.");
    return read;
}

struct connection {
    int socket;
    struct lines lines;
    struct document reply; /* the latest */
};

static void connection_close(struct connection *connection)
{
    close_fd(&connection->socket);
    lines_free(&connection->lines);
    document_free(&connection->reply);
}

/* A call may wait long for a person. Only a probe tells that from a session that has hung. */
static bool exchange(struct connection *to, struct span call, struct error *err)
{
    static const char probe[] =
        "{\"jsonrpc\":\"2.0\",\"id\":0,\"method\":\"cancel\",\"params\":{\"request\":0}}\n";
    guard_expect_soon(SILENT);
    if (!fd_write_all(to->socket, call, err))
        return fail_within(err, "lost the session");
    for (bool probing = false;;) {
        for (struct line line; lines_next(&to->lines, false, &line); probing = false) {
            document_free(&to->reply);
            if (!span_is(json_member(document_read(&to->reply, line.text), "id").text, "0"))
                return true;
            guard_expect_soon(UNSETTLED);
        }
        if (!probing && poll(&(struct pollfd){to->socket, POLLIN}, 1, PROBE_MILLISECONDS) == 0) {
            probing = true;
            if (!fd_write_all(to->socket, span_of(probe), err))
                return fail_within(err, "lost the session");
        }
        if (lines_fill(&to->lines, to->socket) <= 0)
            return fail(err, "the session ended before it answered");
    }
}

static bool has_code(struct json reply, enum rpc_code wanted)
{
    int64_t code;
    return json_whole_number(json_member(json_member(reply, "error"), "code"), &code) &&
           code == wanted;
}

static bool check_reply(struct hook *hook, struct json reply, struct error *err)
{
    /* The session that decided it has ended, and recorded its outcome as unknown. */
    if (hook->event.moment == AFTER_TOOL && has_code(reply, RPC_NOT_FOUND))
        return true;
    struct json message = json_member(json_member(reply, "error"), "message");
    return is_object(json_member(reply, "result")) ||
           fail(err, "%s", json_text(message, &hook->arena) ?: "the session's reply is malformed");
}

/* A JSON string, or absent. Codex would ignore a refusal without a reason. */
static struct json refusal_in(struct json reply)
{
    struct json message = json_member(json_member(reply, "error"), "message");
    return has_code(reply, RPC_REFUSED) && is_string(message) && !json_is(message, "") ? message
                                                                                       : NO_JSON;
}

/* The `allowed` calls before the refused one will not happen either. */
static bool refuse(struct hook *hook, struct connection *to, size_t allowed, struct error *err)
{
    const struct dialect *dialect = hook->event.dialect;
    const char *answer =
        arena_printf(&hook->arena, "%s%.*s%s", dialect->refusal_start,
                     SPAN_ARG(refusal_in(to->reply.root).text), dialect->refusal_end);
    for (size_t i = 0; i < allowed; i++) {
        if (!exchange(to, hook_event_withdraw(&hook->event, i, &hook->arena), err))
            return false;
    }
    return fd_write_all(STDOUT_FILENO, span_of(answer), err) ||
           fail_within(err, "cannot give the agent its refusal");
}

static bool ask(struct hook *hook, const struct hook_route *route, struct error *err)
{
    guard_expect_soon(SILENT);
    CLEANUP(connection_close)
    struct connection to = {route->connect(hook, route->context, err),
                            {.limit = API_MOST_MESSAGE_BYTES}};
    if (to.socket < 0)
        return hook->event.moment == AFTER_TOOL && err->code == ESRCH;
    struct span calls = buffer_span(&hook->event.calls);
    size_t done = 0;
    for (struct span call; span_cut(&calls, '\n', &call); done++) {
        if (!exchange(&to, (struct span){call.data, call.size + 1}, err))
            return false;
        if (hook->event.moment == BEFORE_TOOL && is_present(refusal_in(to.reply.root)))
            return refuse(hook, &to, done, err);
        if (!check_reply(hook, to.reply.root, err))
            return false;
    }
    return true;
}

int hook_run(char **argv, const struct hook_route *route)
{
    guard_start();
    struct hook hook = {0};
    struct error err;
    if (!read_arguments(&hook, argv, route->options, &err) || !read_event(&hook, route, &err) ||
        (hook.event.moment != NOT_ABOUT_A_TOOL && !ask(&hook, route, &err)))
        guard_block(err.message);
    buffer_free(&hook.event.calls);
    arena_free(&hook.arena);
    return 0;
}

static int connect_inside(struct hook *hook, void *context, struct error *err)
{
    (void)hook, (void)context;
    return api_connect_inside(err);
}

int hook_run_inside(char **argv)
{
    return hook_run(argv,
                    &(struct hook_route){.connect = connect_inside,
                                         .most_message_bytes = API_INSIDE_MOST_MESSAGE_BYTES});
}
