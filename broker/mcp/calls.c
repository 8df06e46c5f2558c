#include "broker/mcp/calls.h"

#include "broker/command/credentials.h"
#include "broker/history/encoding.h"
#include "common/text/tokens.h"

enum {
    SHORTEST_GIVEN = 8 /* a shorter one would be scrubbed from ordinary words */
};

void calls_close(struct calls *calls)
{
    advice_give(&calls->advice, calls->config, calls->pins.workspace);
    pins_free(&calls->pins);
    free(calls->given.items);
    arena_free(&calls->arena);
}

/* What is scrubbed must be printable ASCII, so a key is taken line by line. */
static void note_given(struct calls *calls, struct span name, const char *value)
{
    if (!value || !names_credential(name) || !may_be_credential(span_of(value)))
        return;
    for (struct span line = {value}; *line.data; line.data += line.size ?: 1) {
        for (line.size = 0; line.data[line.size] >= ' ' && line.data[line.size] <= '~';)
            line.size++;
        if (line.size >= SHORTEST_GIVEN && line.size <= MAX_VALUE_BYTES &&
            !starts_with(line.data, PEM_BEGIN) && !starts_with(line.data, PEM_END))
            vec_push(&calls->given, arena_span(&calls->arena, line));
    }
}

static void note_environment(struct calls *calls, struct string_list passed, struct string_list set)
{
    VEC_EACH (name, &passed)
        note_given(calls, span_of(*name), getenv(*name));
    VEC_EACH (entry, &set) {
        struct span value = span_of(*entry), name;
        span_cut(&value, '=', &name);
        note_given(calls, name, value.data);
    }
}

static void find_given(struct calls *calls)
{
    for (size_t i = 0; i < calls->config->network.servers.count; i++) {
        const struct server_launch *launch = &calls->config->launches[i];
        note_environment(calls, launch->env_pass, launch->env_set);
    }
    calls->given_found = true;
}

void calls_start(struct calls *calls)
{
    const struct config *config = calls->config;
    struct string_list *known = &calls->lineages->decider->history.token_key.known;
    if (config->launch) {
        note_environment(calls, config->launch->env_pass, config->launch->env_set);
        *known = (struct string_list){calls->given.items, calls->given.count};
        return;
    }
    note_environment(calls, config->env_pass, config->env_set);
    struct secret_values secrets = secrets_known(calls->secrets, &calls->arena);
    VEC_EACH (secret, &secrets)
        vec_push(&calls->given, arena_string(&calls->arena, secret->value));
    /* With DB_PASSWORD=postgres, rules must still see that word. */
    known->items = arena_new(&calls->arena, const char *, calls->given.count);
    VEC_EACH (value, &calls->given) {
        if (looks_like_password(span_of(*value)))
            known->items[known->count++] = *value;
    }
    calls->given.count = 0; /* the agent's own are not scrubbed from what servers tell it */
}

struct secret_values calls_known_secrets(struct calls *calls, struct arena *arena)
{
    if (!calls->given_found)
        find_given(calls);
    struct secret_values known = secrets_known(calls->secrets, arena);
    struct secret_values all = {
        arena_new(arena, struct secret_value, known.count + calls->given.count)};
    VEC_EACH (value, &known)
        all.items[all.count++] = *value;
    VEC_EACH (value, &calls->given)
        all.items[all.count++] = (struct secret_value){0, false, *value, "", ""};
    return all;
}

struct censor calls_censor(struct calls *calls, struct arena *arena)
{
    return (struct censor){&calls->lineages->decider->history.token_key,
                           calls_known_secrets(calls, arena), arena};
}

static const char *fault_of_pin(struct calls *calls, const struct mcp_call *call, const char *tool,
                                struct arena *arena)
{
    struct error err;
    const struct pin_file *pins = pins_of(&calls->pins, call->server, &err);
    if (!pins)
        return arena_printf(arena, "its definition cannot be checked: %s", err.message);
    enum pin_state state = pin_state_of(pins, tool);
    if (state == PIN_NO_ROOM)
        return arena_printf(arena, "it is not pinned, and the server has the limit of %d tools",
                            MAX_PINNED_TOOLS);
    if (state == PIN_FINE)
        return NULL;
    advice_note_changed(&calls->advice, call->server, tool);
    return arena_printf(
        arena,
        "the tool's definition has changed since it was first seen; the operator has to run "
        "%s, which shows the difference and accepts it",
        workspace_trust_command(calls->pins.workspace, arena));
}

static bool names_a_credential(struct string_list variables)
{
    VEC_EACH (variable, &variables) {
        if (names_credential((struct span){*variable, strcspn(*variable, "=")}))
            return true;
    }
    return false;
}

bool calls_stay_inside(const struct calls *calls, const char *name)
{
    const struct network_settings *network = &calls->config->network;
    const struct mcp_server *server = server_named(network, name);
    if (!server || *server->scheme || server->secrets)
        return false;
    const struct server_launch *launch = &calls->config->launches[server - network->servers.items];
    return !launch->files_sockets.count && !names_a_credential(launch->env_pass) &&
           !names_a_credential(launch->env_set);
}

void describe_call(struct action *action, const struct mcp_call *call, struct censor censor,
                   struct lineages *lineages)
{
    struct arena *arena = &action->arena;
    struct lineage lineage = lineage_adopt(lineages, action, call->parent, "");
    struct recorded args = record_of_json(&censor, call->args.size ? call->args : SPAN("{}"));
    const struct field fields[] = {
        LINEAGE_FIELDS(lineage, false),
        FIELD("args", args.seen),
        FIELD("effect", value_string(SPAN(""))),
        FIELD("method", censor_value(&censor, call->method)),
        FIELD("server", value_from_bytes(call->server, arena)),
        FIELD("tool", censor_value(&censor, call->tool)),
    };
    action->name = MCP_CALL;
    action->input = record_from_fields(fields, COUNT_OF(fields), arena);
    action->stored_input = value_with_field(arena, action->input, SPAN("args"), args.stored);
}

void calls_describe(struct calls *calls, struct action *action, const struct mcp_call *call)
{
    struct arena *arena = &action->arena;
    struct censor censor = calls_censor(calls, arena);
    if (*call->fault)
        action->fault = censor_string(&censor, call->fault);
    else if (string_equal(call->method, TOOLS_CALL))
        action->fault =
            fault_of_pin(calls, call, censor_known(&censor, span_of(call->tool)).data, arena);
    describe_call(action, call, censor, calls->lineages);
    if (call->local && calls->config->observe && calls_stay_inside(calls, call->server))
        action->reach = REACH_INSIDE;
}

static bool agree_on(const struct action *a, const struct action *b, const char *field)
{
    return span_equal(value_field(a->input, span_of(field)).string,
                      value_field(b->input, span_of(field)).string);
}

bool calls_continue(struct action *action, const struct action *first)
{
    if (!agree_on(action, first, "server") || !agree_on(action, first, "method") ||
        !agree_on(action, first, "tool"))
        return false;
    cleanup_buffer struct buffer json = {0};
    encode_value(&json, first->stored_input);
    action->stored_input = value_foreign(span_of(arena_string(&action->arena, json.data)));
    action->input = decode_value(buffer_span(&json), &action->arena);
    action->parent = first->parent;
    action->agent = first->agent ? arena_string(&action->arena, first->agent) : NULL;
    action->continues = first->id;
    return true;
}

struct value describe_answer(struct action *action, struct net_outcome *outcome,
                             struct censor censor)
{
    struct arena *arena = &action->arena;
    outcome->reason = censor_string(&censor, outcome->reason);
    if (outcome->outcome != OUTCOME_EXITED)
        return (struct value){0};
    struct recorded result = {0};
    if (outcome->result.size)
        result = record_of_json(&censor, outcome->result);
    struct value output =
        RECORD_OF(arena, FIELD("ok", value_bool(outcome->ok)), FIELD("result", result.seen),
                  FIELD("text", record_text(&censor, outcome->text)));
    action->stored_output = value_with_field(arena, output, SPAN("result"), result.stored);
    return output;
}

struct value calls_describe_outcome(struct calls *calls, struct action *action,
                                    struct net_outcome *outcome)
{
    return describe_answer(action, outcome, calls_censor(calls, &action->arena));
}

bool calls_may_allow(const struct calls *calls, const char *agent, const char *server,
                     const char *method, const char *tool)
{
    cleanup_arena struct arena arena = {0};
    struct field fields[3] = {FIELD("server", value_from_bytes(server, &arena))};
    size_t count = 1;
    if (method)
        fields[count++] = FIELD("method", value_from_bytes(method, &arena));
    if (tool)
        fields[count++] = FIELD("tool", value_from_bytes(tool, &arena));
    const struct session_facts *facts = &calls->lineages->decider->facts;
    const struct policy_event partial = {.action = MCP_CALL,
                                         .agent = agent,
                                         .session = facts->id,
                                         .input = value_record(fields, count)};
    return policy_may_allow(calls->config->policy, &partial, &arena);
}

const char *calls_suggest_permit(struct calls *calls, const struct action *action,
                                 struct arena *arena)
{
    const char *agent = action->agent ?: calls->lineages->decider->facts.agent;
    const char *server = string_field(action->input, "server", arena);
    const char *method = string_field(action->input, "method", arena);
    const char *tool = string_field(action->input, "tool", arena);
    if (!calls_may_allow(calls, agent, server, NULL, NULL)) {
        advice_note_unpermitted(&calls->advice, server);
        return advice_permit(server, NULL, NULL, arena);
    }
    if (calls_may_allow(calls, agent, server, method, tool))
        return NULL;
    return string_equal(method, TOOLS_CALL) ? advice_permit(server, "tool", tool, arena)
                                            : advice_permit(server, "method", method, arena);
}

void calls_adopt_request(const struct calls *calls, struct action *action,
                         const struct net_request *request)
{
    const struct mcp_server *server = server_named(&calls->config->network, request->server);
    if (server && *server->scheme && string_equal(server->scheme, request->scheme) &&
        string_equal(server->at.host, request->to.host) && server->at.port == request->to.port) {
        lineage_insert(action, arena_printf(&action->arena, "mcp:%s", server->name));
        action->granted_by = arena_printf(&action->arena, "mcp-server:%s", server->name);
    } else if (!action->fault) {
        action_doubt(action, "it is for an MCP server, but not for that server's address");
    }
}
