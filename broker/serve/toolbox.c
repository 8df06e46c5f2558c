#include "broker/serve/toolbox.h"

#include <sys/param.h>

#include "broker/api/params.h"
#include "broker/serve/results.h"
#include "common/clock.h"
#include "common/embed.h"
#include "common/members.h"
#include "common/text/base64.h"
#include "common/text/text.h"

EMBED_FILE(definitions, "broker/serve/data/tools.json")

enum {
    USUAL_SECONDS = 60,
    MOST_SCRIPT_BYTES = 100000, /* the kernel takes 128 KiB in one argument */
};

/* Models write for bash, which an image may lack. */
static const char *shell_of(const struct server *server)
{
    return !server->options->config->image && access("/bin/bash", X_OK) == 0 ? "bash" : "sh";
}

static int64_t usual_seconds(const struct server *server)
{
    return MIN(USUAL_SECONDS, server->limits.command_seconds);
}

static void fill_in(const struct server *server, struct span blank, struct buffer *out)
{
    const struct serve_limits *limits = &server->limits;
    const struct {
        const char *name;
        int64_t value;
    } numbers[] = {{"sandboxes", limits->sandboxes},
                   {"most_seconds", limits->command_seconds},
                   {"usual_seconds", usual_seconds(server)},
                   {"output_bytes", limits->output_bytes},
                   {"idle_seconds", limits->idle_seconds}};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        if (span_is(blank, numbers[i].name))
            buffer_printf(out, "%lld", (long long)numbers[i].value);
    }
    if (span_is(blank, "shell"))
        buffer_add_string(out, shell_of(server));
    if (span_is(blank, "workspace"))
        buffer_add_string(out, server->shares_workspace
                                   ? "Its working folder is the user's project, which all your "
                                     "sandboxes share, and where changes last."
                                   : "Its working folder starts empty, is its own, and is deleted "
                                     "with it.");
}

json_t *toolbox_describe(const struct server *server, struct error *err)
{
    cleanup_buffer struct buffer text = {0};
    for (struct span rest = definitions(), before, blank; rest.size;) {
        span_cut(&rest, '@', &before);
        buffer_add(&text, before.data, before.size);
        span_cut(&rest, '@', &blank);
        fill_in(server, blank, &text);
    }
    return json_parse_file("tools.json", buffer_span(&text), err);
}

static bool read_arguments(struct rpc *rpc, const struct param *table, struct error *err)
{
    json_t *whole = rpc->params, *arguments = json_object_get(whole, "arguments");
    if (arguments && !json_is_null(arguments) && !json_is_object(arguments))
        return fail(err, "\"arguments\" must be an object");
    rpc->params = arguments;
    bool read = params_read(rpc, table, err);
    rpc->params = whole;
    return read;
}

static void tell(struct rpc *rpc, const struct sandbox *sandbox)
{
    struct arena *arena = &rpc->arena;
    if (rpc == sandbox->destroyer)
        result_say(rpc, arena_printf(arena, "The sandbox %s is destroyed.", sandbox->id));
    else if (sandbox->ending)
        result_fail(rpc, arena_printf(arena, "the new sandbox %s", sandbox->ending));
    else
        result_say(rpc, arena_printf(arena, "The sandbox %s is ready. Its working folder is %s",
                                     sandbox->id, sandbox->workspace));
}

/* Nobody would learn the id of one that is still starting. */
static void stop_waiting(struct rpc *rpc)
{
    struct sandbox *sandbox = rpc->detail;
    sandbox->creator = sandbox->destroyer = NULL;
    sandbox_end(sandbox, "was destroyed");
    result_fail(rpc, "it was cancelled");
}

static void wait_for(struct rpc *rpc, struct sandbox *sandbox, struct rpc **role)
{
    *role = rpc;
    sandbox->tell = tell;
    rpc->detail = sandbox;
    rpc->on_cancel = stop_waiting;
}

static bool create_sandbox(struct rpc *rpc, struct error *err)
{
    struct sandbox *sandbox;
    if (!read_arguments(rpc, NO_PARAMS, err) || !(sandbox = sandbox_create(rpc->context, err)))
        return false;
    wait_for(rpc, sandbox, &sandbox->creator);
    return true;
}

static bool destroy_sandbox(struct rpc *rpc, struct error *err)
{
    const char *id;
    struct sandbox *sandbox;
    if (!read_arguments(rpc, PARAMS({"sandbox", REQUIRED, &id}), err) ||
        !(sandbox = sandbox_find(rpc->context, id, err)))
        return false;
    sandbox_end(sandbox, "was destroyed");
    wait_for(rpc, sandbox, &sandbox->destroyer);
    return true;
}

static void describe_sandbox(const struct sandbox *sandbox, struct buffer *text)
{
    int64_t now = steady_milliseconds();
    buffer_printf(text, "%s: made ", sandbox->id);
    text_add_duration(text, (now - sandbox->started_at) / 1000);
    if (sandbox->errand_count) {
        buffer_printf(text, " ago, calls running: %zu", sandbox->errand_count);
    } else {
        buffer_add_string(text, " ago, unused for ");
        text_add_duration(text, (now - sandbox->used_at) / 1000);
    }
    buffer_printf(text, ", working folder %s\n", sandbox->workspace);
}

static bool list_sandboxes(struct rpc *rpc, struct error *err)
{
    const struct server *server = rpc->context;
    if (!read_arguments(rpc, NO_PARAMS, err))
        return false;
    cleanup_buffer struct buffer text = {0};
    const struct sandbox *sandbox;
    TAILQ_FOREACH (sandbox, &server->sandboxes, link) {
        if (sandbox_is_usable(sandbox))
            describe_sandbox(sandbox, &text);
    }
    result_say(rpc, text.data ?: "You have no sandbox. Make one with create_sandbox.");
    return true;
}

/* Runs `program -c SCRIPT`, where the script is the argument `key`. */
static bool run(struct rpc *rpc, const char *program, const char *key, struct error *err)
{
    const struct server *server = rpc->context;
    const char *id, *script, *cwd = NULL, *input = "";
    int64_t milliseconds = 1000 * usual_seconds(server);
    struct sandbox *sandbox;
    if (!read_arguments(rpc,
                        PARAMS({"sandbox", REQUIRED, &id}, {key, REQUIRED, &script},
                               {"cwd", OPTIONAL, &cwd}, {"stdin", OPTIONAL, &input},
                               {"timeout", OPTIONAL, .milliseconds = &milliseconds}),
                        err) ||
        !(sandbox = sandbox_find(server, id, err)))
        return false;
    if (strlen(script) > MOST_SCRIPT_BYTES)
        return fail(err, "\"%s\" may take %d bytes. Save it with write_file, and run that file.",
                    key, MOST_SCRIPT_BYTES);
    milliseconds = MIN(milliseconds, 1000 * server->limits.command_seconds);
    return errand_start(
        (struct errand){result_of_command, milliseconds}, rpc, sandbox, "command.run",
        json_pack("{s:[s,s,s],s:s*,s:s,s:f,s:b}", "argv", program, "-c", script, "cwd", cwd,
                  "stdin", input, "timeout", (double)milliseconds / 1000, "stream", true),
        err);
}

static bool run_command(struct rpc *rpc, struct error *err)
{
    return run(rpc, shell_of(rpc->context), "command", err);
}

static bool run_python(struct rpc *rpc, struct error *err)
{
    return run(rpc, "python3", "code", err);
}

static bool read_encoding(const char *encoding, bool *is_base64, struct error *err)
{
    *is_base64 = string_equal(encoding, "base64");
    return *is_base64 || string_equal(encoding, "text") ||
           fail(err, "\"encoding\" must be \"text\" or \"base64\"");
}

static bool read_file(struct rpc *rpc, struct error *err)
{
    const struct server *server = rpc->context;
    const char *id, *path, *encoding = "text";
    struct errand plan = {result_of_read, 1000 * usual_seconds(server)};
    struct sandbox *sandbox;
    return read_arguments(rpc,
                          PARAMS({"sandbox", REQUIRED, &id}, {"path", REQUIRED, &path},
                                 {"offset", OPTIONAL, .number = &plan.offset},
                                 {"encoding", OPTIONAL, &encoding}),
                          err) &&
           read_encoding(encoding, &plan.is_base64, err) &&
           (sandbox = sandbox_find(server, id, err)) &&
           errand_start(plan, rpc, sandbox, "file.read",
                        json_pack("{s:s,s:I,s:I}", "path", path, "offset", (json_int_t)plan.offset,
                                  "length",
                                  (json_int_t)server->limits.output_bytes + EXCERPT_MARGIN),
                        err);
}

static bool check_content(json_t *content, bool is_base64, struct error *err)
{
    cleanup_buffer struct buffer decoded = {0};
    if (!json_is_string(content))
        return fail(err, "\"content\" must be a string");
    return !is_base64 || base64_decode(&decoded, span_of_json(content)) ||
           fail(err, "\"content\" is not base64");
}

static bool write_file(struct rpc *rpc, struct error *err)
{
    const struct server *server = rpc->context;
    const char *id, *path, *encoding = "text";
    json_t *content;
    bool is_base64, append = false;
    struct sandbox *sandbox;
    if (!read_arguments(rpc,
                        PARAMS({"sandbox", REQUIRED, &id}, {"path", REQUIRED, &path},
                               {"content", REQUIRED, .json = &content},
                               {"encoding", OPTIONAL, &encoding},
                               {"append", OPTIONAL, .flag = &append}),
                        err) ||
        !read_encoding(encoding, &is_base64, err) || !check_content(content, is_base64, err) ||
        !(sandbox = sandbox_find(server, id, err)))
        return false;
    json_t *data = is_base64 ? json_pack("{s:O}", "base64", content) : json_incref(content);
    return errand_start((struct errand){result_of_write, 1000 * usual_seconds(server)}, rpc,
                        sandbox, "file.write",
                        json_pack("{s:s,s:o,s:b,s:b}", "path", path, "data", data, "append", append,
                                  "parents", true),
                        err);
}

static const struct rpc_method tools[] = {
    {"create_sandbox", create_sandbox},   {"run_command", run_command},
    {"run_python", run_python},           {"read_file", read_file},
    {"write_file", write_file},           {"list_sandboxes", list_sandboxes},
    {"destroy_sandbox", destroy_sandbox},
};

bool toolbox_call(struct rpc *rpc, struct error *err)
{
    json_t *name = json_object_get(rpc->params, "name");
    if (!json_is_string(name))
        return fail(err, "tools/call needs a \"name\" that is a string");
    for (size_t i = 0; i < COUNT_OF(tools); i++) {
        if (!span_is(span_of_json(name), tools[i].name))
            continue;
        rpc->method = &tools[i];
        if (!tools[i].start(rpc, err))
            result_fail(rpc, err->message);
        return true;
    }
    return fail(err, "there is no such tool; tools/list names them");
}
