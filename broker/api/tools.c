#include "broker/api/tools.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include "broker/api/api.h"
#include "broker/history/encoding.h"
#include "broker/network/secrets/known_secrets.h"

enum {
    LONGEST_TOOL_NAME = 1024,
    MOST_INSIDE_CLIENTS = 64,
    MOST_INSIDE_CALL_IDS = 200000,
};

struct tool_limits {
    size_t asking;
    size_t open;
    size_t bytes;
};

static const struct tool_limits owner_limits = {16384, 4096, 128 << 20};
static const struct tool_limits inside_limits = {128, 1024, 64 << 20};

/* The `context` of its action. */
struct open_tool {
    struct tool_space *space;
    struct action *action;
    struct rpc *rpc; /* until it is answered */
    enum {
        TOOL_UNDECIDED,
        TOOL_HELD,
        TOOL_ALLOWED,
    } stage;
    int64_t id;
    size_t bytes;
    unsigned char likeness[DIGEST_BYTES];
    struct waiter waiter;
    TAILQ_ENTRY(open_tool) place;
};

static bool is_inside(const struct tool_space *space)
{
    return space->limits == &inside_limits;
}

/* It lasts as long as `secrets`. */
static struct censor censor_for(struct api *api, struct action *action,
                                struct readable_secrets *secrets)
{
    if (api->loop->network)
        return network_censor(api->loop->network, &action->arena);
    readable_secrets_read(secrets, api->options->config);
    return (struct censor){&api->decider->history.token_key, secrets->values, &action->arena};
}

static void find_likeness(const struct tool_params *params, unsigned char likeness[DIGEST_BYTES])
{
    cleanup_buffer struct buffer text = {0};
    buffer_put_int(&text, params->tag != NULL);
    buffer_put_string(&text, params->tag ?: params->tool);
    if (!params->tag && json_object_size(params->args))
        encode_json(&text, params->args);
    digest(buffer_span(&text), likeness);
}

bool tools_check_params(const struct tool_params *params, struct error *err)
{
    return (*params->tool && strlen(params->tool) <= LONGEST_TOOL_NAME) ||
           fail(err, "\"tool\" must be a name of 1 to %d bytes", LONGEST_TOOL_NAME);
}

void tools_describe(struct api *api, struct action *action, const struct tool_params *params,
                    int64_t parent, bool self_reported)
{
    const struct workspace *workspace = api->options->workspace;
    cleanup_arena struct arena arena = {0};
    cleanup_buffer struct buffer args = {0};
    if (params->args)
        encode_json(&args, params->args);
    struct tool_call call = {
        parent,
        self_reported,
        params->tool,
        buffer_span(&args),
        params->shell ?: "",
        tool_spell_file(workspace, workspace->root, params->file ?: "", &arena)};
    cleanup_readable_secrets struct readable_secrets secrets = {0};
    tool_describe(action, &call, censor_for(api, action, &secrets), api->loop->commands->lineages);
}

/* Frees `open`, but not its action. */
static void forget(struct open_tool *open)
{
    struct tool_space *space = open->space;
    waiter_cancel(&open->waiter);
    TAILQ_REMOVE(open->rpc ? &space->asking : &space->open, open, place);
    --*(open->rpc ? &space->asking_count : &space->open_count);
    space->bytes -= open->bytes;
    free(open);
}

static void end(struct open_tool *open, enum outcome outcome, struct value output,
                const char *reason)
{
    struct api *api = open->space->api;
    decider_record(api->decider, open->action, outcome, output, reason);
    forget(open);
    event_active(api->tools.turn, 0, 0);
}

/* For a call that is not yet answered, and is not to run. */
static void give_up(struct open_tool *open, enum rpc_code code, const char *why)
{
    struct rpc *rpc = open->rpc;
    if (open->stage == TOOL_ALLOWED) {
        end(open, OUTCOME_NOT_STARTED, (struct value){0}, why);
    } else if (open->stage == TOOL_HELD) {
        decider_withdraw(open->space->api->decider, open->id);
        forget(open);
    } else {
        open->space->undecided--;
        action_free(open->action);
        forget(open);
    }
    rpc_fail(rpc, code, why, NULL);
}

static void on_cancel(struct rpc *rpc)
{
    give_up(rpc->detail, RPC_CANCELLED, "the call was cancelled before it was allowed");
}

/* A caller may never report, so the oldest give way. */
static void make_room(struct tool_space *space, size_t calls)
{
    while (space->open_count &&
           (space->open_count + calls > space->limits->open || space->bytes > space->limits->bytes))
        end(TAILQ_FIRST(&space->open), OUTCOME_UNKNOWN, (struct value){0},
            "no result came before newer calls needed its room");
}

static void on_disk(struct waiter *waiter)
{
    struct open_tool *open = CONTAINER_OF(waiter, struct open_tool, waiter);
    struct tool_space *space = open->space;
    struct error err;
    if (!syncer_check(&space->api->decider->history.syncer, &err)) {
        give_up(open, RPC_FAILED, err.message);
        return;
    }
    /* With a call id, it may yet come back for the answer. */
    if (!open->rpc->client && !open->rpc->on_reply) {
        give_up(open, RPC_CANCELLED, "its caller had gone");
        return;
    }
    make_room(space, 1);
    TAILQ_REMOVE(&space->asking, open, place);
    TAILQ_INSERT_TAIL(&space->open, open, place);
    space->asking_count--;
    space->open_count++;
    rpc_reply(take_pointer(&open->rpc), json_pack("{s:I}", "action", (json_int_t)open->id));
}

static void on_verdict(void *context, const struct verdict *verdict)
{
    struct open_tool *open = context;
    struct rpc *rpc = open->rpc;
    open->id = verdict->action;
    if (verdict->held) {
        open->stage = TOOL_HELD;
    } else if (verdict->allowed) {
        open->stage = TOOL_ALLOWED;
        rpc->on_cancel = NULL;
        wait_for_disk(&open->space->api->loop->waits, &open->waiter, on_disk);
    } else {
        forget(open);
        rpc_fail(rpc, RPC_REFUSED, verdict->refusal, api_describe_refusal(verdict));
    }
}

static void decide(struct waiter *waiter)
{
    struct open_tool *open = CONTAINER_OF(waiter, struct open_tool, waiter);
    struct api *api = open->space->api;
    open->space->undecided--;
    if (api->loop->network)
        network_catch_up(api->loop->network);
    event_active(api->tools.turn, 0, 0);
    cleanup_arena struct arena arena = {0};
    struct verdict verdict = decider_decide(api->decider, open->action, &arena);
    on_verdict(open, &verdict);
}

static void answer_results(struct api *api)
{
    decider_flush(api->decider);
    VEC_EACH (rpc, &api->tools.results) {
        if (api->decider->endings.count)
            rpc_fail(*rpc, RPC_FAILED,
                     "the history cannot be written. The result is kept, and everything is "
                     "refused until it has been; run `weir doctor`",
                     NULL);
        else
            rpc_reply(*rpc, json_object());
    }
    api->tools.results.count = 0;
}

static void on_turn(int fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct api *api = argument;
    answer_results(api);
    if (api->loop->network)
        network_send(api->loop->network);
}

/* Answers the call if it cannot be taken. */
static bool admit(struct tool_space *space, struct rpc *rpc)
{
    struct api *api = space->api;
    struct error err;
    api->tools.turn = api->tools.turn ?: event_new(api->loop->base, -1, 0, on_turn, api);
    if (space->asking_count == space->limits->asking || space->bytes > space->limits->bytes)
        error_set(&err, "too many tool calls wait for an answer; try again once some have one");
    else if (waits_prepare(&api->loop->waits, &err))
        return true;
    rpc_fail(rpc, RPC_OVER_LIMIT, err.message, NULL);
    return false;
}

static void ask(struct tool_space *space, struct rpc *rpc, const struct tool_params *params,
                const char *agent)
{
    struct api *api = space->api;
    struct action *action = allocate(sizeof *action);
    struct open_tool *open = action->context = rpc->detail = allocate(sizeof *open);
    action->agent = api_copy_agent(agent, &action->arena);
    action->on_verdict = on_verdict;
    tools_describe(api, action, params, rpc->origin, is_inside(space));
    *open = (struct open_tool){space, action, rpc, .bytes = action->arena.size};
    find_likeness(params, open->likeness);
    json_object_clear(rpc->params);
    rpc->on_cancel = on_cancel;

    TAILQ_INSERT_TAIL(&space->asking, open, place);
    space->asking_count++;
    space->bytes += open->bytes;
    make_room(space, 0);
    bool must_wait = space->undecided++ || (decider_may_lack_news(api->decider) &&
                                            decider_needs_outcomes(api->decider, action));
    if (decider_hold(api->decider, action) && must_wait)
        wait_for_shim(&api->loop->waits, &open->waiter, decide);
    else
        decide(&open->waiter);
}

/* From the sandbox, it ends the table. */
static struct param agent_param(const struct tool_space *space, const char **agent)
{
    return is_inside(space) ? (struct param){0} : (struct param){"agent", .string = agent};
}

static bool start_call(struct tool_space *space, struct rpc *rpc, struct error *err)
{
    struct tool_params params = {0};
    const char *agent = NULL, *id = NULL;
    if (!params_read(rpc,
                     PARAMS(TOOL_PARAMS(params, REQUIRED), {"call_id", .string = &id},
                            {"tag", .string = &params.tag}, agent_param(space, &agent)),
                     err) ||
        !tools_check_params(&params, err) || !api_check_agent(agent, err))
        return false;
    if (call_ids_claim(space->ids, rpc, id) && admit(space, rpc))
        ask(space, rpc, &params, agent);
    return true;
}

static struct open_tool *find_by_id(struct tool_space *space, int64_t id)
{
    const struct action *action = decider_running(space->api->decider, id);
    struct open_tool *open =
        action && string_equal(action->name, TOOL_CALL) ? action->context : NULL;
    return open && open->space == space && !open->rpc ? open : NULL;
}

/* The newest, since an older one may be a call that the framework dropped. */
static struct open_tool *find_alike(struct tool_space *space, const struct tool_params *params,
                                    const char *agent)
{
    unsigned char likeness[DIGEST_BYTES];
    find_likeness(params, likeness);
    cleanup_arena struct arena arena = {0};
    const char *own = space->api->decider->facts.agent, *wanted = api_copy_agent(agent, &arena);
    struct open_tool *open;
    TAILQ_FOREACH_REVERSE (open, &space->open, tool_queue, place) {
        if (memcmp(open->likeness, likeness, sizeof likeness) == 0 &&
            (!wanted || string_equal(wanted, open->action->agent ?: own)))
            break;
    }
    return open;
}

struct result_params {
    json_t *ok;
    json_t *result;
    json_t *error;
};

static bool check_result(const struct result_params *params, struct error *err)
{
    if (params->ok && !json_is_boolean(params->ok))
        return fail(err, "\"ok\" must be true or false");
    if (params->error && (!json_is_string(params->error) || json_is_true(params->ok)))
        return fail(err, "\"error\" must be a string, and \"ok\" then cannot be true");
    if (params->result && (params->error || !params->ok))
        return fail(err, "\"result\" needs \"ok\", and does not go with \"error\"");
    return true;
}

static void end_with(struct open_tool *open, const struct result_params *params)
{
    if (!params->ok && !params->error) {
        end(open, OUTCOME_UNKNOWN, (struct value){0}, "its caller could not tell how it went");
        return;
    }
    struct api *api = open->space->api;
    cleanup_json json_t *record =
        json_is_object(params->result)
            ? json_incref(params->result)
            : json_pack("{s:O*,s:O*}", "value", params->result, "error", params->error);
    cleanup_buffer struct buffer text = {0};
    encode_json(&text, record);
    cleanup_readable_secrets struct readable_secrets secrets = {0};
    end(open, OUTCOME_EXITED,
        tool_describe_result(open->action, json_is_true(params->ok), buffer_span(&text),
                             censor_for(api, open->action, &secrets), api->decider->replay.policy),
        "");
}

static bool start_result(struct tool_space *space, struct rpc *rpc, struct error *err)
{
    struct tool_params call = {0};
    struct result_params result = {0};
    const char *agent = NULL, *id = NULL;
    int64_t action = -1;
    if (!params_read(rpc,
                     PARAMS({"action", .number = &action}, {"call_id", .string = &id},
                            {"tool", .string = &call.tool}, {"args", .object = &call.args},
                            {"tag", .string = &call.tag}, {"ok", .json = &result.ok},
                            {"result", .json = &result.result}, {"error", .json = &result.error},
                            agent_param(space, &agent)),
                     err) ||
        !check_result(&result, err))
        return false;
    bool by_likeness = call.tool || call.tag;
    if ((action >= 0) + !!id + !!call.tag + !!call.tool != 1 || (call.args && !call.tool) ||
        (agent && !by_likeness))
        return fail(err, "tool.result needs one of \"action\", \"call_id\", \"tag\", or \"tool\" "
                         "with its \"args\"");
    struct open_tool *open = by_likeness
                                 ? find_alike(space, &call, agent)
                                 : find_by_id(space, id ? call_ids_action(space->ids, id) : action);
    if (!open) {
        rpc_fail(rpc, RPC_NOT_FOUND,
                 "no such tool call is open here: it was not allowed, or has ended", NULL);
        return true;
    }
    end_with(open, &result);
    json_object_clear(rpc->params);
    vec_push(&space->api->tools.results, rpc);
    return true;
}

static struct tools *tools_of(const struct rpc *rpc)
{
    return &((struct api *)rpc->context)->tools;
}

static bool start_owner_call(struct rpc *rpc, struct error *err)
{
    return start_call(&tools_of(rpc)->owner, rpc, err);
}

static bool start_owner_result(struct rpc *rpc, struct error *err)
{
    return start_result(&tools_of(rpc)->owner, rpc, err);
}

static bool start_inside_call(struct rpc *rpc, struct error *err)
{
    return start_call(&tools_of(rpc)->inside, rpc, err);
}

static bool start_inside_result(struct rpc *rpc, struct error *err)
{
    return start_result(&tools_of(rpc)->inside, rpc, err);
}

const struct rpc_method tool_methods[] = {
    {"tool.call", start_owner_call}, {"tool.result", start_owner_result}, {0}};

static void start_space(struct tool_space *space, struct api *api, const struct tool_limits *limits,
                        struct call_ids *ids)
{
    *space = (struct tool_space){api, limits, ids};
    TAILQ_INIT(&space->asking);
    TAILQ_INIT(&space->open);
}

/* An MCP server has no tools of this kind, and should not speak for the agent's. */
static void serve_inside(struct api *api, int socket, int64_t parent)
{
    if (api->options->config->server) {
        close(socket);
        return;
    }
    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    rpc_serve_from(&api->tools.inside_server, socket, parent);
}

void tools_start(struct api *api)
{
    static const struct rpc_method methods[] = {
        {"tool.call", start_inside_call}, {"tool.result", start_inside_result}, {0}};
    static const struct rpc_method *const tables[] = {methods, NULL};
    struct tools *tools = &api->tools;
    start_space(&tools->owner, api, &owner_limits, &api->call_ids);
    start_space(&tools->inside, api, &inside_limits, &tools->inside_ids);
    tools->inside_ids.most = MOST_INSIDE_CALL_IDS;
    tools->inside_server = (struct rpc_server){
        api->loop->base,     tables,          api, API_INSIDE_MOST_MESSAGE_BYTES,
        MOST_INSIDE_CLIENTS, .rationed = true};
    if (api->loop->network)
        network_serve_inside(api->loop->network, serve_inside, api);
}

static void stop_space(struct tool_space *space)
{
    while (!TAILQ_EMPTY(&space->asking))
        give_up(TAILQ_FIRST(&space->asking), RPC_FAILED, "the session ended first");
    while (!TAILQ_EMPTY(&space->open))
        forget(TAILQ_FIRST(&space->open));
}

void tools_stop(struct api *api)
{
    struct tools *tools = &api->tools;
    stop_space(&tools->owner);
    stop_space(&tools->inside);
    if (tools->turn)
        answer_results(api);
    rpc_server_close(&tools->inside_server);
    call_ids_free(&tools->inside_ids);
    drop_event(&tools->turn);
    free(tools->results.items);
}
