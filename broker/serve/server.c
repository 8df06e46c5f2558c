#include "broker/serve/server.h"

#include <fcntl.h>
#include <signal.h>

#include "broker/serve/sandboxes.h"
#include "broker/serve/toolbox.h"
#include "common/version.h"
#include "mcp-proxy/envelope.h"

#define STATELESS "2026-07-28"
#define CAPABILITIES_KEY "io.modelcontextprotocol/clientCapabilities"
#define INSTRUCTIONS                                                                             \
    "Runs code in isolated Linux sandboxes. Call create_sandbox once, pass its id to the other " \
    "tools, and call destroy_sandbox when you are done. The operator's policy decides each "     \
    "command and network request. A refusal says why; another sandbox would get the same answer."

enum {
    MOST_MESSAGE_BYTES = API_MOST_MESSAGE_BYTES / 2, /* so that what is passed on always fits */
    CACHE_MILLISECONDS = 60000,
};

/* The latest first. */
static const char *const handshake_versions[] = {"2025-11-25", "2025-06-18", "2025-03-26",
                                                 "2024-11-05", NULL};

static json_t *meta_member(const struct rpc *rpc, const char *key)
{
    return json_object_get(json_object_get(rpc->params, "_meta"), key);
}

static bool is_stateless(const struct rpc *rpc)
{
    return meta_member(rpc, VERSION_KEY);
}

static json_t *describe_self(void)
{
    return json_pack("{s:s,s:s}", "name", "weir", "version", WEIR_VERSION);
}

void server_reply(struct rpc *rpc, json_t *result)
{
    if (is_stateless(rpc))
        json_object_update_new(result,
                               json_pack("{s:s,s:{s:o}}", "resultType", "complete", "_meta",
                                         "io.modelcontextprotocol/serverInfo", describe_self()));
    rpc_reply(rpc, result);
}

static void reply_for_cache(struct rpc *rpc, json_t *result)
{
    if (is_stateless(rpc))
        json_object_update_new(
            result, json_pack("{s:i,s:s}", "ttlMs", CACHE_MILLISECONDS, "cacheScope", "private"));
    server_reply(rpc, result);
}

/* Returns false, having answered it, for a request that belongs to neither era. */
static bool admit(struct rpc *rpc, bool may_follow_handshake)
{
    const struct server *server = rpc->context;
    json_t *version = meta_member(rpc, VERSION_KEY);
    if (!rpc->id)
        rpc_reply(rpc, json_object()); /* to nobody */
    else if (json_is_string(version) && !string_equal(json_string_value(version), STATELESS))
        rpc_fail(rpc, RPC_UNSUPPORTED_VERSION, "this server does not speak that version",
                 json_pack("{s:[s],s:O}", "supported", STATELESS, "requested", version));
    else if (version ? json_is_string(version) && json_is_object(meta_member(rpc, CAPABILITIES_KEY))
                     : may_follow_handshake && server->has_shaken_hands)
        return true;
    else
        rpc_fail(rpc, RPC_INVALID_PARAMS,
                 "put \"" VERSION_KEY "\" and \"" CAPABILITIES_KEY "\" in \"_meta\", or for a "
                 "version before " STATELESS ", call initialize first",
                 NULL);
    return false;
}

static bool initialize(struct rpc *rpc, struct error *err)
{
    struct server *server = rpc->context;
    const char *version = json_string_value(json_object_get(rpc->params, "protocolVersion"));
    if (!version)
        return fail(err, "initialize needs a \"protocolVersion\" that is a string");
    server->has_shaken_hands = true;
    rpc_reply(
        rpc, json_pack("{s:s,s:{s:{}},s:o,s:s}", "protocolVersion",
                       string_is_among(version, handshake_versions) ? version : *handshake_versions,
                       "capabilities", "tools", "serverInfo", describe_self(), "instructions",
                       INSTRUCTIONS));
    return true;
}

static bool discover(struct rpc *rpc, struct error *err)
{
    (void)err;
    if (admit(rpc, false))
        reply_for_cache(rpc, json_pack("{s:[s],s:{s:{}},s:s}", "supportedVersions", STATELESS,
                                       "capabilities", "tools", "instructions", INSTRUCTIONS));
    return true;
}

static bool ping(struct rpc *rpc, struct error *err)
{
    (void)err;
    server_reply(rpc, json_object());
    return true;
}

static bool list_tools(struct rpc *rpc, struct error *err)
{
    const struct server *server = rpc->context;
    if (json_is_string(json_object_get(rpc->params, "cursor")))
        return fail(err, "all the tools are on one page; leave out \"cursor\"");
    if (admit(rpc, true))
        reply_for_cache(rpc, json_pack("{s:O}", "tools", server->tools));
    return true;
}

static bool call_tool(struct rpc *rpc, struct error *err)
{
    return !admit(rpc, true) || toolbox_call(rpc, err);
}

static bool on_cancelled(struct rpc *rpc, struct error *err)
{
    (void)err;
    struct rpc *target = rpc_find(rpc, json_object_get(rpc->params, "requestId"));
    if (target)
        rpc_abandon(target);
    rpc_reply(rpc, json_object());
    return true;
}

static const struct rpc_method methods[] = {
    {"initialize", initialize},
    {"server/discover", discover},
    {"ping", ping},
    {"tools/list", list_tools},
    {"tools/call", call_tool},
    {"notifications/cancelled", on_cancelled},
    {0},
};

static void on_client_end(void *context)
{
    struct server *server = context;
    event_base_loopbreak(server->base);
}

/* The standard streams may be files, which epoll refuses. */
static struct event_base *new_base(void)
{
    struct event_config *config = event_config_new();
    event_config_require_features(config, EV_FEATURE_FDS);
    event_config_set_flag(config, EVENT_BASE_FLAG_IGNORE_ENV);
    struct event_base *base = event_base_new_with_config(config);
    event_config_free(config);
    return base;
}

static bool serve(struct server *server, struct error *err)
{
    static const struct rpc_method *const tables[] = {methods, NULL};
    cleanup_fd int input = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    cleanup_fd int output = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (input < 0 || output < 0 || !(server->base = new_base()))
        return fail_errno(err, "cannot start the event loop");
    server->rpc = (struct rpc_server){server->base,       tables, server,
                                      MOST_MESSAGE_BYTES, 1,      .on_client_end = on_client_end};
    rpc_serve_streams(&server->rpc, take_fd(&input), take_fd(&output));
    bool served =
        event_base_dispatch(server->base) >= 0 || fail_errno(err, "the event loop failed");
    rpc_server_close(&server->rpc);
    sandboxes_close(server);
    event_base_free(server->base);
    return served;
}

bool server_run(struct server *server, struct error *err)
{
    signal(SIGPIPE, SIG_IGN);
    TAILQ_INIT(&server->sandboxes);
    if (!(server->tools = toolbox_describe(server, err)))
        return false;
    /* A shell may share them. */
    int input_flags = fcntl(STDIN_FILENO, F_GETFL), output_flags = fcntl(STDOUT_FILENO, F_GETFL);
    bool served = serve(server, err);
    fcntl(STDIN_FILENO, F_SETFL, input_flags);
    fcntl(STDOUT_FILENO, F_SETFL, output_flags);
    json_decref(server->tools);
    return served;
}
