#include "tests/policy/scenario.h"

#include "policy-lang/trace/read.h"

static const int64_t start_of_2027 = SECONDS(1798761600);

static _Noreturn void give_up(const char *why)
{
    report("%s", why);
    abort();
}

struct policy *load_text(struct span text, struct error *err)
{
    return policy_load(&(struct policy_source){"policy.dw", text}, 1, NULL, err);
}

struct value record_from_text(struct arena *arena, const char *pairs)
{
    struct error err;
    struct compiler compiler = {arena, .err = &err};
    struct policy_source source = {"fields",
                                   span_of(arena_printf(arena, "@0 Action::\"\"::any(%s)", pairs))};
    struct value record = trace_read_event(&compiler, &source).fields;
    if (compiler.failed)
        give_up(err.message);
    return record;
}

struct scenario scenario_start(const char *policy)
{
    struct error err;
    struct scenario scenario = {.policy = load_text(span_of(policy), &err), .agent = "default"};
    if (!scenario.policy)
        give_up(err.message);
    scenario.monitor = monitor_new(scenario.policy);
    return scenario;
}

void scenario_free(struct scenario *scenario)
{
    monitor_free(scenario->monitor);
    if (scenario->store)
        memory_store_free(scenario->store);
    free(scenario->store);
    policy_free(scenario->policy);
    arena_free(&scenario->arena);
}

/* The response's `group`, input or output, with every field that the schema declares. */
static struct value complete(struct arena *arena, const char *action, struct span group,
                             const char *pairs)
{
    int index = schema_find_action(&builtin_schema, span_of(action));
    if (index < 0)
        give_up("no such action");
    const struct type *type =
        type_attribute(builtin_schema.actions[index].events[EVENT_RESPONSE], group)->type;
    struct value given = record_from_text(arena, pairs);
    struct field *fields = arena_new(arena, struct field, type->attribute_count);
    size_t used = 0;
    for (size_t i = 0; i < type->attribute_count; i++) {
        const struct attribute *attribute = &type->attributes[i];
        fields[i] = (struct field){attribute->name, value_field(given, attribute->name)};
        if (fields[i].value.type != VALUE_ABSENT)
            used++;
        else if (attribute->type->kind == VALUE_STRING)
            fields[i].value = value_string(SPAN(""));
        else
            fields[i].value.type = attribute->type->kind;
    }
    if (used != given.record.count)
        give_up("no such field");
    return value_record(fields, type->attribute_count);
}

struct policy_event scenario_request(struct scenario *scenario, const char *action,
                                     const char *input)
{
    return (struct policy_event){.action = action,
                                 .agent = scenario->agent,
                                 .session = "one",
                                 .input = complete(&scenario->arena, action, SPAN("input"), input)};
}

void scenario_stamp(struct scenario *scenario, struct policy_event *event, enum event_kind kind)
{
    event->position = scenario->position += 3; /* positions may have gaps */
    event->time = scenario->time;
    event->now = start_of_2027 + scenario->time;
    event->kind = kind;
    if (kind == EVENT_REQUEST)
        event->request = event->position;
}

bool scenario_decide(struct scenario *scenario, struct policy_event *request)
{
    scenario_stamp(scenario, request, EVENT_REQUEST);
    scenario->decision = monitor_decide(scenario->monitor, request, &scenario->arena);
    scenario_stamp(scenario, request, scenario->decision.allow ? EVENT_ALLOWED : EVENT_DENIED);
    monitor_observe(scenario->monitor, request);
    return scenario->decision.allow;
}

bool scenario_allows(struct scenario *scenario, const char *action, const char *input)
{
    struct policy_event request = scenario_request(scenario, action, input);
    return scenario_decide(scenario, &request);
}

struct policy_event scenario_begin(struct scenario *scenario, const char *action, const char *input)
{
    struct policy_event request = scenario_request(scenario, action, input);
    if (!scenario_decide(scenario, &request))
        give_up(
            arena_printf(&scenario->arena, "%s was refused: %s", input, scenario->decision.reason));
    return request;
}

void scenario_end(struct scenario *scenario, struct policy_event request, const char *output)
{
    if (output)
        request.output = complete(&scenario->arena, request.action, SPAN("output"), output);
    scenario_stamp(scenario, &request, output ? EVENT_RESPONSE : EVENT_ERROR);
    monitor_observe(scenario->monitor, &request);
}

int64_t scenario_run(struct scenario *scenario, const char *action, const char *input,
                     const char *output)
{
    struct policy_event request = scenario_begin(scenario, action, input);
    scenario_end(scenario, request, output);
    return request.request;
}

static struct memory_store *store_of(struct scenario *scenario)
{
    if (!scenario->store) {
        scenario->store = allocate(sizeof *scenario->store);
        *scenario->store = memory_store_new(0);
    }
    scenario->store->store.smallest = scenario->position % 2 ? 0 : 100;
    return scenario->store;
}

void scenario_shed(struct scenario *scenario)
{
    struct memory_store *store = store_of(scenario);
    for (size_t i = 0; i < monitor_formula_count(scenario->monitor); i++) {
        cleanup_buffer struct buffer state = {0};
        monitor_use_store(scenario->monitor, i, &store->store);
        monitor_save(scenario->monitor, i, &state);
        monitor_shed(scenario->monitor, i);
    }
    memory_store_prune(store, scenario->time);
}

size_t scenario_restart(struct scenario *scenario)
{
    struct memory_store *store = store_of(scenario);
    struct monitor *fresh = monitor_new(scenario->policy);
    size_t size = 0;
    for (size_t i = 0; i < monitor_formula_count(fresh); i++) {
        struct error err;
        cleanup_buffer struct buffer state = {0};
        monitor_use_store(scenario->monitor, i, &store->store);
        monitor_use_store(fresh, i, &store->store);
        monitor_save(scenario->monitor, i, &state);
        if (!monitor_restore(fresh, i, buffer_span(&state), &err))
            give_up(err.message);
        size += state.size;
    }
    memory_store_prune(store, scenario->time);
    monitor_free(scenario->monitor);
    scenario->monitor = fresh;
    return size + store->bytes;
}
