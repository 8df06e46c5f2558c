#include "broker/api/checks.h"

#include <ctype.h>

#include "broker/api/api.h"
#include "broker/command/grammar.h"
#include "broker/network/describe.h"
#include "broker/network/permits.h"
#include "broker/network/sketch.h"
#include "broker/session/files.h"
#include "common/path.h"

enum {
    MOST_COMMAND_BYTES = 2 << 20,
    MOST_QUEUED_BYTES = 64 << 20,
};

/* It lives in its call's arena. */
struct check {
    struct rpc *rpc;
    const char *agent;
    struct tool_params tool;
    struct string_list argv;
    const char *cwd;
    struct request_sketch request; /* if it has a scheme */
    struct file_use file;          /* if it has a path */

    int64_t ticket;
    size_t bytes;
    struct waiter waiter;
    LIST_ENTRY(check) link;
};

static struct action *new_action(const struct check *check)
{
    struct action *action = allocate(sizeof *action);
    action->agent = api_copy_agent(check->agent, &action->arena);
    return action;
}

/* Takes `action`. */
static void answer(struct check *check, struct action *action)
{
    struct api *api = check->rpc->context;
    if (api->loop->network) {
        network_catch_up(api->loop->network);
        network_send(api->loop->network);
    }
    cleanup_arena struct arena arena = {0};
    struct verdict verdict = decider_foresee(api->decider, action, &arena);
    action_free(action);
    rpc_reply(check->rpc,
              json_pack("{s:b,s:b,s:o}", "allowed", verdict.allowed, "needs_approval",
                        verdict.needs_approval, "refusal",
                        verdict.allowed ? json_null() : api_describe_refusal(&verdict)));
}

/* The operator is told only of the permits that real requests lacked. */
static const char *suggest_permit(const struct action *action, struct arena *arena)
{
    struct permits untold = {0};
    const char *permit = permits_suggest(&untold, action->detail, arena);
    permit = permit ? arena_string(arena, permit) : NULL;
    permits_free(&untold);
    return permit;
}

static void describe_and_answer(struct check *check)
{
    struct api *api = check->rpc->context;
    struct action *action = new_action(check);
    if (check->tool.tool) {
        tools_describe(api, action, &check->tool, 0, false);
    } else if (check->file.path) {
        files_describe(api->loop->commands, action, &check->file);
    } else {
        const struct gateway_setup setup = describe_setup(api->options->config);
        struct net_request *asked = action->detail =
            arena_new(&action->arena, struct net_request, 1);
        *asked = sketch_inspect(&check->request, 0, &setup, &action->arena);
        describe_request(action, asked, api->loop->commands->lineages);
        action->suggest_permit = suggest_permit;
    }
    answer(check, action);
}

static void stop_waiting(struct check *check)
{
    struct api *api = check->rpc->context;
    LIST_REMOVE(check, link);
    waiter_cancel(&check->waiter);
    api->checks.bytes -= check->bytes;
}

static void on_caught_up(struct waiter *waiter)
{
    struct check *check = CONTAINER_OF(waiter, struct check, waiter);
    stop_waiting(check);
    describe_and_answer(check);
}

/* Where a git command works is told by its options, which only the broker can read. */
static void ask_shim(struct api *api, struct check *check)
{
    struct arena *arena = &check->rpc->arena;
    const char *root = api->options->workspace->root, *cwd = check->cwd ?: root;
    struct command command =
        command_describe_words(api->options->config->grammars, check->argv, arena);
    cleanup_buffer struct buffer payload = {0};
    buffer_put_int(&payload, check->ticket = ++api->checks.last_ticket);
    buffer_put_string(&payload, *cwd == '/' ? cwd : arena_printf(arena, "%s/%s", root, cwd));
    put_strings(&payload, check->argv.items, check->argv.count);
    buffer_put_string(&payload, command.git_dir);
    put_strings(&payload, command.directories.items, command.directories.count);
    api->checks.bytes += check->bytes = payload.size;
    channel_queue(&api->loop->shim->channel, MESSAGE_FORESEE, &payload);
    peer_send(api->loop->shim);
}

struct foreseen {
    struct exec_request request;
    const char *repository;
};

static const char *repository_of(const struct exec_request *request, const struct command *command,
                                 struct arena *arena)
{
    (void)command, (void)arena;
    return CONTAINER_OF(request, struct foreseen, request)->repository;
}

bool checks_on_foreseen(struct api *api, struct reader *payload)
{
    int64_t ticket = reader_int(payload), code = reader_int(payload);
    struct check *check;
    LIST_FOREACH (check, &api->checks.waiting, link) {
        if (check->ticket && check->ticket == ticket)
            break;
    }
    if (!check)
        return false;
    struct arena *arena = &check->rpc->arena;
    struct foreseen foreseen = {.repository = code ? "" : reader_string(payload)};
    if (!code && !commands_read_exec(payload, &foreseen.request, arena))
        return false;
    stop_waiting(check);
    if (code) {
        rpc_fail(check->rpc, RPC_FAILED,
                 code == ENOTDIR ? "the sandbox has no folder at \"cwd\""
                                 : "the sandbox has no such program, so nothing would be decided",
                 json_pack("{s:s}", "errno", code == ENOTDIR ? "ENOTDIR" : "ENOENT"));
        return true;
    }
    struct action *action = new_action(check);
    commands_describe(api->loop->commands, action, &foreseen.request, repository_of);
    answer(check, action);
    return true;
}

static bool check_argv(const struct check *check, struct error *err)
{
    size_t bytes = check->cwd ? strlen(check->cwd) : 0;
    VEC_EACH (word, &check->argv) {
        if (strlen(*word) >= 32 * (size_t)getpagesize())
            return fail(err, "a word of \"argv\" is longer than Linux allows");
        bytes += strlen(*word) + sizeof *word;
    }
    if (bytes > MOST_COMMAND_BYTES)
        return fail(err, "\"argv\" may take %d MiB", MOST_COMMAND_BYTES >> 20);
    return check->argv.count || fail(err, "\"argv\" must name a program");
}

static bool read_request(struct check *check, const char *url, const char *method,
                         struct error *err)
{
    char *upper = arena_string(&check->rpc->arena, method ?: "GET"), *c = upper;
    for (; isalpha((unsigned char)*c) || *c == '-'; c++)
        *c = (char)toupper(*c);
    check->request.method = upper;
    check->request.body = SPAN("");
    return ((*upper && !*c) || fail(err, "\"method\" must be a word such as GET")) &&
           sketch_set_url(&check->request, url, &check->rpc->arena, err);
}

/* Only in the workspace are the host's links those of the sandbox. */
static const char *resolve_in(const char *workspace, const char *path, struct arena *arena)
{
    const char *as_spelt = path_absolute(arena, workspace, path);
    struct path_walk walk = {0};
    struct error ignored;
    return path_below(as_spelt, workspace) && path_resolve(&walk, workspace, path, &ignored)
               ? arena_string(arena, walk.resolved)
               : as_spelt;
}

static bool read_file_use(struct check *check, enum file_access access, const char *path,
                          struct error *err)
{
    if (!*path || strlen(path) >= PATH_MAX)
        return fail(err, "a file's path takes from 1 to %d bytes", PATH_MAX - 1);
    const struct api *api = check->rpc->context;
    struct arena *arena = &check->rpc->arena;
    const char *root = api->options->workspace->root;
    check->file.access = access;
    if (access == FILE_DELETE) /* a link itself is what goes */
        check->file.path = path_absolute(
            arena, resolve_in(root, arena_span(arena, path_folder(path)), arena), path_name(path));
    else
        check->file.path = resolve_in(root, path, arena);
    return true;
}

static bool read_check(struct check *check, struct error *err)
{
    const char *url = NULL, *method = NULL, *written = NULL, *deleted = NULL;
    struct tool_params *tool = &check->tool;
    if (!params_read(check->rpc,
                     PARAMS({"agent", .string = &check->agent}, TOOL_PARAMS(*tool, OPTIONAL),
                            {"argv", .strings = &check->argv}, {"cwd", .string = &check->cwd},
                            {"url", .string = &url}, {"method", .string = &method},
                            {"write", .string = &written}, {"delete", .string = &deleted},
                            {"body_bytes", .number = &check->request.size}),
                     err) ||
        !api_check_agent(check->agent, err))
        return false;
    int kinds = (tool->tool || tool->args || tool->shell || tool->file) +
                (check->argv.items || check->cwd) + (url || method || check->request.size) +
                !!written + !!deleted;
    if (kinds != 1 || !(tool->tool || check->argv.items || url || written || deleted))
        return fail(err,
                    "policy.check needs just one of \"tool\", \"argv\", \"url\", \"write\" and "
                    "\"delete\", with only the parameters that go with it");
    if (written || deleted)
        return read_file_use(check, written ? FILE_WRITE : FILE_DELETE, written ?: deleted, err);
    return tool->tool ? tools_check_params(tool, err)
           : url      ? read_request(check, url, method, err)
                      : check_argv(check, err);
}

static bool start_check(struct rpc *rpc, struct error *err)
{
    struct api *api = rpc->context;
    struct check *check = arena_new(&rpc->arena, struct check, 1);
    check->rpc = rpc;
    if (!read_check(check, err))
        return false;
    if (!check->argv.count && !decider_may_lack_news(api->decider)) {
        describe_and_answer(check);
    } else if (!api->loop->network) {
        rpc_fail(rpc, RPC_FAILED, "this session has no sandbox, so it decides no command", NULL);
    } else if (api->checks.bytes > MOST_QUEUED_BYTES) {
        rpc_fail(rpc, RPC_OVER_LIMIT, "too many checks wait for the sandbox; try again", NULL);
    } else if (!waits_prepare(&api->loop->waits, err)) {
        rpc_fail(rpc, RPC_FAILED, err->message, NULL);
    } else {
        LIST_INSERT_HEAD(&api->checks.waiting, check, link);
        if (check->argv.count)
            ask_shim(api, check);
        else
            wait_for_shim(&api->loop->waits, &check->waiter, on_caught_up);
    }
    return true;
}

const struct rpc_method check_methods[] = {{"policy.check", start_check}, {0}};

void checks_stop(struct api *api)
{
    for (struct check *check; (check = LIST_FIRST(&api->checks.waiting));) {
        stop_waiting(check);
        rpc_fail(check->rpc, RPC_FAILED, "the session ended first", NULL);
    }
}
