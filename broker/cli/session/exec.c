/* `weir session exec`: runs a command in a session, and relays its output. */
#include <poll.h>
#include <sys/sysmacros.h>

#include "broker/cli/session/feeder.h"
#include "broker/cli/start.h"
#include "broker/session/registry.h"
#include "common/clock.h"
#include "common/file.h"
#include "common/members.h"
#include "common/path.h"
#include "common/text/text.h"

struct exec {
    const char *name;
    struct string_list command;
    const char *cwd;
    struct string_list env;
    const char *timeout;
    const char *agent;
    const char *call_id;

    struct arena arena;
    struct workspace place;
    struct api_client client;
    struct feeder feeder;
    bool is_closed[STDERR_FILENO + 1]; /* by whoever reads it */
};

/* Options may come on either side of the name, but not after the command's first word. */
static bool parse(struct exec *exec, char **argv, struct error *err)
{
    const struct cli_option options[] = {
        {"cwd", "FOLDER", "Where to start (default: here, or else the workspace)", &exec->cwd},
        {"env", "NAME[=VALUE]", "A variable to set, or to pass on; may be repeated",
         .list = &exec->env},
        {"timeout", "SECONDS", "Kill it then, with all that it started", &exec->timeout},
        {"agent", "NAME", "Who is acting (default: the session's agent)", &exec->agent},
        {"call-id", "ID", "Run it only once, however often this is repeated", &exec->call_id},
        {0},
    };
    const struct cli_syntax syntax = {
        "weir session exec NAME [options] -- COMMAND [ARGUMENT...]",
        "Runs a command in a session, and exits with its status: 126 if it is refused, 127 if it\n"
        "is not found, 125 if Weir fails.",
        options,
        1,
        SIZE_MAX,
        .operands_end_options = true};
    struct string_list rest;
    if (!cli_parse(&syntax, argv, &rest, &exec->arena, err))
        return false;
    exec->name = rest.items[0];
    return cli_parse(&syntax, (char **)rest.items, &exec->command, &exec->arena, err);
}

static bool add_timeout(json_t *params, const char *timeout, struct error *err)
{
    if (!timeout)
        return true;
    char *end;
    double seconds = strtod(timeout, &end);
    if (*end || !(seconds > 0 && seconds <= 1e9))
        return fail(err, "--timeout takes a number of seconds above 0, as in --timeout 30");
    json_object_set_new(params, "timeout", json_real(seconds));
    return true;
}

static void pass_variable(json_t *env, const char *name, const char *value)
{
    if (value)
        json_object_set_new(env, name, wire_from_bytes(span_of(value)));
}

static bool add_env(json_t *params, struct exec *exec, struct error *err)
{
    json_t *env = json_object();
    json_object_set_new(params, "env", env);
    if (exec->feeder.has_terminal)
        pass_variable(env, "TERM", getenv("TERM"));
    for (size_t i = 0; i < exec->env.count; i++) {
        char *value = arena_string(&exec->arena, exec->env.items[i]);
        const char *name = strsep(&value, "=");
        if (!*name || !text_is_ascii(name))
            return fail(err, "--env takes NAME or NAME=VALUE, not '%s'", exec->env.items[i]);
        pass_variable(env, name, value ?: getenv(name));
    }
    return true;
}

static bool add_cwd(json_t *params, struct exec *exec, struct error *err)
{
    const char *cwd = exec->cwd;
    if (!cwd || cwd[0] != '/') {
        cleanup_json json_t *info = client_call(&exec->client, "session.info", NULL, err);
        if (!info)
            return false;
        cleanup_buffer struct buffer root = {0};
        text_add_as_bytes(&root, span_of(text_in(info, "workspace")));
        if (path_below(exec->place.cwd, buffer_string(&root)))
            cwd = cwd ? arena_printf(&exec->arena, "%s/%s", exec->place.cwd, cwd) : exec->place.cwd;
    }
    if (cwd)
        json_object_set_new(params, "cwd", wire_from_bytes(span_of(cwd)));
    return true;
}

static bool input_is_null(void)
{
    struct stat input;
    return fstat(STDIN_FILENO, &input) == 0 && S_ISCHR(input.st_mode) &&
           input.st_rdev == makedev(1, 3);
}

static json_t *describe_run(struct exec *exec)
{
    json_t *argv = json_array();
    for (size_t i = 0; i < exec->command.count; i++)
        json_array_append_new(argv, wire_from_bytes(span_of(exec->command.items[i])));
    return json_pack("{s:o,s:b,s:b,s:o*,s:o*,s:o*}", "argv", argv, "stream", true, "keep_stdin",
                     exec->feeder.has_input, "terminal",
                     exec->feeder.has_terminal ? feeder_terminal_size() : NULL, "agent",
                     exec->agent ? wire_from_text(exec->agent) : NULL, "call_id",
                     exec->call_id ? wire_from_text(exec->call_id) : NULL);
}

/* The descriptor may be non-blocking, which is not this process's to change. Sets errno. */
static bool write_waiting(int fd, struct span bytes)
{
    while (bytes.size) {
        ssize_t written = write(fd, bytes.data, bytes.size);
        if (written >= 0)
            bytes = span_after(bytes, written);
        else if (errno == EAGAIN)
            poll(&(struct pollfd){fd, POLLOUT}, 1, -1);
        else if (errno != EINTR)
            return false;
    }
    return true;
}

/* Once the reader has gone, the command's own pipe is closed too. */
static bool put_output(struct exec *exec, const char *stream, json_t *data, struct error *err)
{
    int fd = string_equal(stream, "stderr") ? STDERR_FILENO : STDOUT_FILENO;
    cleanup_buffer struct buffer bytes = {0};
    if (exec->is_closed[fd] || !wire_to_bytes(data, &bytes))
        return true;
    exec->feeder.writing_since = steady_milliseconds();
    bool written = write_waiting(fd, buffer_span(&bytes));
    exec->feeder.writing_since = 0;
    if (written)
        return true;
    if (errno != EPIPE)
        return fail_errno(err, "cannot write the command's %s", stream);
    exec->is_closed[fd] = true;
    feeder_send(&exec->feeder, "command.close", json_pack("{s:s}", "stream", stream));
    return true;
}

/* Returns the command's result. */
static json_t *relay(struct exec *exec, struct error *err)
{
    for (;;) {
        cleanup_json json_t *message = NULL;
        if (!client_next(&exec->client, &message, err) ||
            (!message && !client_fill(&exec->client, err)))
            return NULL;
        json_t *id = json_object_get(message, "id"), *params = json_object_get(message, "params");
        const char *stream = json_string_value(json_object_get(params, "stream"));
        if (json_is_null(id) || json_integer_value(id) == exec->feeder.run)
            return client_result(message, err);
        if (id)
            feeder_on_reply(&exec->feeder, message);
        else if (stream && !put_output(exec, stream, json_object_get(params, "data"), err))
            return NULL;
    }
}

/* The connection's end does not say why, but the registry does. Returns whether it was a stop. */
static bool explain_end(struct exec *exec, struct error *err)
{
    registry_await_end(exec->place.state_root, exec->name);
    cleanup_json json_t *entry = registry_find(exec->place.state_root, exec->name);
    bool was_stopped = !entry || registry_entry_is_alive(entry) ||
                       string_equal(json_string_value(json_object_get(entry, "state")), "stopped");
    if (was_stopped)
        error_set(err, "the session %s was stopped before the command had ended", exec->name);
    else
        registry_explain_end(entry, err);
    return was_stopped;
}

/* One that is ending says why only once it has. */
static bool connect_to_session(struct exec *exec, struct error *err)
{
    const char *state_root = exec->place.state_root;
    if ((exec->client.socket = registry_connect(state_root, exec->name, err)) < 0 &&
        err->code == ENOENT && registry_await_end(state_root, exec->name))
        exec->client.socket = registry_connect(state_root, exec->name, err);
    return exec->client.socket >= 0;
}

/* Only the session's end cancels this client's command. After a stop, its status stands. */
static bool accept_cancel(struct exec *exec, struct error *err)
{
    if (!explain_end(exec, err))
        return false;
    report("%s", err->message);
    return true;
}

static bool run_command(struct exec *exec, json_t *params, int *status, struct error *err)
{
    if (!feeder_start(&exec->feeder, json_incref(params), err))
        return false;
    cleanup_json json_t *result = relay(exec, err);
    bool ran = result && put_output(exec, "stdout", json_object_get(result, "stdout"), err) &&
               put_output(exec, "stderr", json_object_get(result, "stderr"), err);
    *status = (int)number_in(result, "status");
    feeder_stop(&exec->feeder, *status);
    if (json_is_true(json_object_get(result, "timed_out")))
        report("the command was killed at its timeout");
    if (json_is_true(json_object_get(result, "repeated")))
        report("not run again: the call %s has been made before", exec->call_id);
    else if (ran && json_is_true(json_object_get(result, "cancelled")))
        return accept_cancel(exec, err);
    return ran;
}

static bool run(struct exec *exec, char **argv, int *status, struct error *err)
{
    exec->feeder = (struct feeder){&exec->client, !input_is_null(), feeder_finds_terminal()};
    if (!parse(exec, argv, err) || !start_find_sessions(&exec->place, &exec->arena, err))
        return false;
    cleanup_json json_t *params = describe_run(exec);
    if (!add_timeout(params, exec->timeout, err) || !add_env(params, exec, err) ||
        !connect_to_session(exec, err))
        return false;
    if (add_cwd(params, exec, err) && run_command(exec, params, status, err))
        return true;
    if (err->code == EPIPE || err->code == ECONNRESET)
        explain_end(exec, err);
    return false;
}

int cli_session_exec(char **argv)
{
    static struct exec exec; /* the feeder uses it until the process exits */
    int status;
    struct error err;
    if (run(&exec, argv, &status, &err))
        return status;
    report("%s", err.message);
    return EXIT_WEIR_FAILED;
}
