#include "broker/mcp/servers.h"

#include <sys/socket.h>

#include "broker/history/encoding.h"
#include "broker/mcp/nursery.h"
#include "broker/session/decision/refusal.h"

static void refuse(struct net_verdict *verdict, const char *why, struct arena *arena)
{
    verdict->answer = NET_REFUSED;
    verdict->message = notice_message(why, arena);
}

static bool fail_unknown(const struct network_settings *network, const char *name,
                         struct error *err)
{
    error_set(err, "there is no MCP server named \"%.100s\"", name);
    if (network->servers.count == 0)
        error_append(err, ". Add it to weir.json, as in \"mcp\": {\"NAME\": {\"command\": [...]}}, "
                          "or have `weir init` import it from .mcp.json");
    VEC_EACH (server, &network->servers)
        error_append(err, "%s%s", server == network->servers.items ? "; there are: " : ", ",
                     server->name);
    return false;
}

static bool has_option(int fd, int option, int expected)
{
    int value;
    return getsockopt(fd, SOL_SOCKET, option, &value, &(socklen_t){sizeof value}) == 0 &&
           value == expected;
}

/* -1 passes: it is one that this process had no room for. */
static bool is_unix_stream(int fd)
{
    return fd < 0 || (has_option(fd, SO_DOMAIN, AF_UNIX) && has_option(fd, SO_TYPE, SOCK_STREAM));
}

static bool start_local(struct nursery *nursery, size_t server, struct server_client client,
                        int *messages, int *errors, struct error *err)
{
    if (*messages < 0 || *errors < 0)
        return fail(err, "cannot start the MCP server: Weir has too many open files");
    return nursery_start(nursery, server, client, take_fd(messages), take_fd(errors), err);
}

/* A server works for its client even without a call, as when it starts or lists its resources. */
static bool check_client(const struct calls *calls, const char *server, struct debt debt,
                         struct error *err)
{
    return !debt.action || calls_stay_inside(calls, server) ||
           fail(err,
                "the MCP server %s is not opened: that follows from action %lld, which the policy "
                "refuses and only --observe let through",
                server, (long long)debt.action);
}

bool servers_on_open(struct calls *calls, struct nursery *nursery, struct channel *channel,
                     struct reader *payload, struct net_verdict *verdict, struct arena *arena)
{
    const struct network_settings *network = &calls->config->network;
    *verdict = (struct net_verdict){reader_int(payload), .message = ""};
    int64_t parent = reader_int(payload);
    struct debt debt = observer_debt_of(&calls->lineages->decider->observer, parent);
    struct server_client client = {lineages_agent(calls->lineages, parent), debt.action};
    const char *name = reader_string(payload);
    const struct mcp_server *server = server_named(network, name);
    bool local = server && !*server->scheme;
    if (!reader_finished(payload) || (local && channel->received.count < 2))
        return false;
    cleanup_fd int messages = local ? channel_take_fd(channel) : -1;
    cleanup_fd int errors = local ? channel_take_fd(channel) : -1;
    if (!is_unix_stream(messages) || !is_unix_stream(errors))
        return false;

    struct error err;
    const struct pin_file *pins = NULL;
    if (!(server || fail_unknown(network, name, &err)) || !check_client(calls, name, debt, &err) ||
        !(pins = pins_of(&calls->pins, name, &err)) ||
        (local && !start_local(nursery, server - network->servers.items, client, &messages, &errors,
                               &err))) {
        refuse(verdict, err.message, arena);
        return true;
    }
    verdict->shown = pins->pins.count ? SPAN("\1") : SPAN("\0");
    verdict->secrets = calls_known_secrets(calls, arena);
    return true;
}

/* A server that a permit covers and a forbid rules out is as the operator wants it. */
static bool lacks_permit(const struct calls *calls, const char *agent, const char *server,
                         struct arena *arena)
{
    if (calls_may_allow(calls, agent, server, NULL, NULL))
        return false;
    const struct session_facts *facts = &calls->lineages->decider->facts;
    const struct policy_event call = {
        .position = 1,
        .action = MCP_CALL,
        .agent = agent,
        .session = facts->id,
        .input = RECORD_OF(arena, FIELD("method", value_string(SPAN(TOOLS_CALL))),
                           FIELD("server", value_from_bytes(server, arena))),
    };
    struct monitor *monitor = monitor_new(calls->config->policy);
    bool permitted = monitor_decide(monitor, &call, arena).permitted;
    monitor_free(monitor);
    return !permitted;
}

bool servers_on_tools(struct calls *calls, struct reader *payload, struct net_verdict *verdict,
                      struct arena *arena)
{
    struct mcp_tools tools;
    if (!mcp_tools_read(payload, &tools, arena))
        return false;
    struct censor censor = calls_censor(calls, arena);
    char *shown = arena_new(arena, char, tools.count);
    *verdict = (struct net_verdict){tools.ticket, .message = "", .secrets = censor.known,
                                    .shown = {shown, tools.count}};
    const char *agent = lineages_agent(calls->lineages, tools.parent);
    bool observed = calls->config->observe && calls_stay_inside(calls, tools.server);
    for (size_t i = 0; i < tools.count; i++) {
        struct mcp_tool *tool = &tools.items[i];
        shown[i] = observed || calls_may_allow(calls, agent, tools.server, TOOLS_CALL,
                                               censor_string(&censor, tool->name));
        *tool = (struct mcp_tool){censor_known(&censor, span_of(tool->name)).data,
                                  censor_known(&censor, tool->definition)};
    }
    if (tools.count && !memchr(shown, true, tools.count) &&
        lacks_permit(calls, agent, tools.server, arena))
        advice_note_unpermitted(&calls->advice, tools.server);

    struct error err;
    bool configured = server_named(&calls->config->network, tools.server);
    const struct pin_file *pins = pins_see(&calls->pins, &tools, configured, &err)
                                      ? pins_of(&calls->pins, tools.server, &err)
                                      : NULL;
    if (!pins) {
        error_prepend(&err, "the tools' definitions cannot be checked");
        memset(shown, 0, tools.count);
        refuse(verdict, err.message, arena);
        return true;
    }
    for (size_t i = 0; i < tools.count; i++) {
        enum pin_state state = pin_state_of(pins, tools.items[i].name);
        if (shown[i] && state == PIN_CHANGED)
            advice_note_changed(&calls->advice, tools.server, tools.items[i].name);
        shown[i] = shown[i] && state == PIN_FINE;
    }
    return true;
}
