#include "policy-lang/trace/player.h"

#include <inttypes.h>
#include <sys/param.h>

#include "common/text/text.h"
#include "policy-lang/compiled.h"
#include "policy-lang/trace/conform.h"
#include "policy-lang/trace/defaults.h"

struct trace_player {
    const struct policy *policy;
    struct monitor *monitor;
    const char *name;
    size_t lines;
    size_t events;
    size_t decisions;
    int64_t seconds; /* of the last event, as the trace has it */
    int64_t time;    /* the same on the monitor's clock */
};

struct trace_player *trace_player_new(const struct policy *policy, const char *name)
{
    struct trace_player *player = allocate(sizeof *player);
    *player = (struct trace_player){policy, monitor_new(policy), name};
    monitor_skip_failures(player->monitor);
    monitor_skip_reasons(player->monitor);
    return player;
}

void trace_player_free(struct trace_player *player)
{
    if (player)
        monitor_free(player->monitor);
    free(player);
}

/* The monitor's clock starts at the first event, and skips whatever part of a gap no window could
 * span. So timestamps may be any 64-bit numbers. */
static void advance_clock(struct trace_player *player, struct compiler *compiler,
                          const struct trace_event *read)
{
    const uint64_t longest = LONGEST_WINDOW / MICROSECONDS_PER_SECOND + 1;
    uint64_t gap = player->events ? (uint64_t)read->seconds - (uint64_t)player->seconds : 0;
    if (player->events && read->seconds < player->seconds)
        refuse(compiler, read->stamp,
               "time goes backwards here: the event before is at @%" PRId64
               "\nsort the trace by time",
               player->seconds);
    player->time += (int64_t)MIN(gap, longest) * MICROSECONDS_PER_SECOND;
    player->seconds = read->seconds;
    if (player->time > INT64_MAX / 4)
        refuse(compiler, read->stamp,
               "the trace spans more than 70,000 years\ntimes are in seconds");
}

static const char *event_name(struct arena *arena, const struct trace_event *read)
{
    return arena_printf(arena, "`%.*s::\"%.*s\"::%.*s`", SPAN_ARG(read->action.entity.type),
                        SPAN_ARG(read->action.entity.id), SPAN_ARG(read->kind));
}

/* Fills in `event`. Returns why it cannot be recorded, or NULL. */
static const char *admit(const struct trace_player *player, struct trace_event *read, int kind,
                         struct event *event, struct arena *arena)
{
    const struct schema *schema = player->policy->schema;
    bool own = schema == &builtin_schema;
    int action = schema_find_action_entity(schema, &read->action);
    if (action < 0 || kind < 0)
        return arena_printf(arena, "%s: the schema has no such %s", event_name(arena, read),
                            action < 0 ? "action" : "kind of event");
    if (own)
        trace_add_defaults(read, schema->actions[action].events[kind], arena);
    int64_t position = (int64_t)player->events + 1;
    *event = (struct event){position,     player->time,    position,       action,       kind,
                            read->fields, read->principal, read->resource, read->context};
    const char *misfit =
        event_misfit(schema, event, own ? REFUSE_EXTRA_FIELDS : ALLOW_EXTRA_FIELDS, arena);
    return misfit ? arena_printf(arena, "%s: %s", event_name(arena, read), misfit) : NULL;
}

/* What a trace says of a declared action is passed over, as only the schema can group actions. */
static const char *load_entities(const struct schema *schema, const struct trace_event *read,
                                 struct event *request, struct arena *arena)
{
    struct entity *entities = arena_new(arena, struct entity, read->entity_count);
    size_t count = 0;
    for (size_t i = 0; i < read->entity_count; i++) {
        if (schema_find_action_entity(schema, &read->entities[i].uid) >= 0)
            continue;
        const char *misfit = entity_misfit(schema, &read->entities[i], arena);
        if (misfit)
            return misfit;
        entities[count++] = read->entities[i];
    }
    struct error err;
    if (count && !(request->entities = entities_new(arena, entities, count, &err)))
        return arena_string(arena, err.message);
    return NULL;
}

/* Why it is denied whatever the rules say, or NULL. The checks are in Dogwood's order. */
static const char *vet_request(const struct schema *schema, const struct trace_event *read,
                               const char *misfit, struct event *request, struct arena *arena)
{
    bool named = read->principal.type == VALUE_ENTITY;
    if ((!named || read->resource.type != VALUE_ENTITY) && schema != &builtin_schema)
        return arena_printf(arena, "decision event has no %s in scope",
                            named ? "resource" : "principal");
    if (misfit)
        return arena_printf(arena, "nonconforming decision event: %s", misfit);
    if ((misfit = request_misfit(schema, request, arena)))
        return arena_printf(arena, "nonconforming request: %s", misfit);
    if ((misfit = load_entities(schema, read, request, arena)))
        return arena_printf(arena, "entity conformance: %s", misfit);
    return NULL;
}

static void set_error(struct trace_verdict *verdict, const char *error, struct arena *arena)
{
    verdict->errors = arena_copy(arena, &error, 1, sizeof error);
    verdict->error_count = 1;
}

static size_t rule_number(const struct policy *policy, const struct policy_rule *rule)
{
    return CONTAINER_OF(rule, const struct rule, about) - policy->program.rules.items;
}

static void decide(const struct trace_player *player, const struct event *request,
                   struct trace_verdict *verdict, struct arena *arena)
{
    struct policy_decision decision = monitor_decide_event(player->monitor, request, arena);
    if (decision.unfinished) {
        set_error(verdict, arena_printf(arena, "temporal evaluation: %s", decision.reason), arena);
        return;
    }
    verdict->outcome = decision.allow ? TRACE_ALLOW : TRACE_DENY;
    verdict->rules = decision.rules;
    verdict->rule_count = decision.rule_count;
    verdict->rule_numbers = arena_new(arena, size_t, decision.rule_count);
    for (size_t i = 0; i < decision.rule_count; i++)
        verdict->rule_numbers[i] = rule_number(player->policy, decision.rules[i]);
    verdict->error_count = decision.failure_count;
    verdict->errors = arena_new(arena, const char *, decision.failure_count);
    for (size_t i = 0; i < decision.failure_count; i++) {
        const struct policy_failure *failure = &decision.failures[i];
        verdict->errors[i] = arena_printf(arena, "rule %zu (%s) could not be evaluated: %s",
                                          rule_number(player->policy, failure->rule),
                                          failure->rule->id, failure->message);
    }
}

static void play(struct trace_player *player, struct trace_event *read,
                 struct trace_verdict *verdict, struct arena *arena)
{
    const struct schema *schema = player->policy->schema;
    int kind = schema_find_kind(schema, read->kind);
    struct event event = {0};
    const char *misfit = admit(player, read, kind, &event, arena);
    *verdict = (struct trace_verdict){TRACE_NO_VERDICT, read->seconds, player->events++,
                                      player->decisions};
    if (kind >= 0 && schema->kinds[kind].decides) {
        player->decisions++;
        verdict->outcome = TRACE_DENY;
        const char *error = vet_request(schema, read, misfit, &event, arena);
        if (!error) {
            decide(player, &event, verdict, arena);
            return;
        }
        set_error(verdict, error, arena);
    } else if (misfit) {
        verdict->outcome = TRACE_REJECTED;
        set_error(verdict, arena_printf(arena, "nonconforming event: %s", misfit), arena);
    }
    if (!misfit)
        monitor_observe_event(player->monitor, &event);
}

bool trace_player_take(struct trace_player *player, struct span line, struct trace_verdict *verdict,
                       struct arena *arena, struct error *err)
{
    *verdict = (struct trace_verdict){TRACE_NO_VERDICT};
    if (line.size > TRACE_MAX_LINE_BYTES)
        return fail(err, "%s:%zu: a line of a trace is at most %d MB", player->name,
                    player->lines + 1, TRACE_MAX_LINE_BYTES >> 20);
    span_skip(&line, BYTE_ORDER_MARK);
    struct policy_source source = {
        player->name, {arena_span(arena, line), line.size}, player->lines++};
    struct compiler compiler = {arena, player->policy->schema, err,
                                .standard = player->policy->standard};
    struct trace_event read = trace_read_event(&compiler, &source);
    if (compiler.failed || read.action.type == VALUE_ABSENT)
        return !compiler.failed;
    advance_clock(player, &compiler, &read);
    if (!compiler.failed)
        play(player, &read, verdict, arena);
    return !compiler.failed;
}

void trace_verdict_print(struct buffer *out, const struct trace_verdict *verdict)
{
    if (verdict->outcome == TRACE_NO_VERDICT)
        return;
    if (verdict->outcome == TRACE_REJECTED)
        buffer_printf(out, "@%" PRId64 " (event %zu of the trace): REJECTED, not ingested",
                      verdict->seconds, verdict->event);
    else
        buffer_printf(out, "@%" PRId64 " (time point %zu): %s", verdict->seconds,
                      verdict->time_point, verdict->outcome == TRACE_ALLOW ? "ALLOW" : "DENY");
    for (size_t i = 0; i < verdict->rule_count; i++)
        buffer_printf(out, "%s%zu", i ? ", " : "  [rules: ", verdict->rule_numbers[i]);
    buffer_add_string(out, verdict->rule_count ? "]\n" : "\n");
    for (size_t i = 0; i < verdict->error_count; i++) {
        buffer_add_string(out, "    error: ");
        text_add_printable(out, span_of(verdict->errors[i]), ESCAPE_NEWLINES);
        buffer_add_char(out, '\n');
    }
}
