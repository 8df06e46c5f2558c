/* The monitor against the naive evaluator, on random conditions and traces. POLICY_PROPERTY_RUNS
 * asks for more of them. */
#include "tests/policy/naive.h"
#include "tests/policy/playback.h"
#include "tests/policy/scenario.h"
#include "tests/unit/check.h"

enum {
    DEFAULT_RUNS = 1500,
    TRACE_LENGTH = 48,
};

static uint64_t seed;
static const struct dialect weirs_own;

static uint64_t draw(uint64_t bound)
{
    return check_random(&seed, bound);
}

struct trial {
    struct scenario scenario;
    const struct condition *condition;
    const char *text;
    struct naive_event trace[TRACE_LENGTH + 2];
    struct policy_event events[TRACE_LENGTH + 2];
    size_t count;
};

struct coverage {
    int varied; /* traces with both verdicts */
    int retries;
};

static void append(struct trial *trial, struct naive_event naive, struct policy_event event)
{
    naive.time = event.time;
    naive.kind = event.kind;
    trial->trace[trial->count] = naive;
    trial->events[trial->count++] = event;
}

static struct policy_event random_event(struct scenario *scenario, struct naive_event *naive)
{
    *naive = (struct naive_event){.http = draw(4) > 0};
    for (int i = 0; i < 2; i++)
        naive->fields[i] = (int)draw(DOMAIN_SIZE);
    cleanup_buffer struct buffer input = {0};
    buffer_printf(&input, "host: \"%s\", port: %d", host_name(naive->fields[SORT_HOST]),
                  naive->fields[SORT_PORT]);
    if (naive->http) {
        naive->refs = draw(1 << DOMAIN_SIZE);
        buffer_add_string(&input, ", refs: [");
        for (int host = 0; host < DOMAIN_SIZE; host++)
            if (naive->refs >> host & 1)
                buffer_printf(&input, "\"%s\",", host_name(host));
        buffer_add_char(&input, ']');
    }
    return scenario_request(scenario, naive->http ? "http:request" : "net:connect", input.data);
}

/* Whether the request that has just been refused would pass after `wait`. */
static bool retry_passes(struct trial *trial, int64_t wait)
{
    trial->trace[trial->count] = trial->trace[trial->count - 2];
    trial->trace[trial->count].time += wait;
    return naive_holds(trial->condition, &weirs_own, trial->trace, trial->count + 1);
}

static bool check_decision(struct trial *trial, struct coverage *coverage)
{
    struct scenario *scenario = &trial->scenario;
    struct naive_event naive;
    struct policy_event event = random_event(scenario, &naive);
    scenario_stamp(scenario, &event, EVENT_REQUEST);
    struct policy_decision foreseen = monitor_foresee(scenario->monitor, &event, &scenario->arena);
    struct policy_decision decision = monitor_decide(scenario->monitor, &event, &scenario->arena);
    append(trial, naive, event);
    if (foreseen.allow != decision.allow || foreseen.retry_after != decision.retry_after ||
        !string_equal(foreseen.reason, decision.reason))
        FAIL("\"%s\" was foreseen for \"%s\" at event %zu of: %s", foreseen.reason, decision.reason,
             trial->count, trial->text);
    if (decision.allow != naive_holds(trial->condition, &weirs_own, trial->trace, trial->count))
        FAIL("wrong verdict at event %zu (%s) of: %s", trial->count, decision.reason, trial->text);

    scenario_stamp(scenario, &event, decision.allow ? EVENT_ALLOWED : EVENT_DENIED);
    monitor_observe(scenario->monitor, &event);
    append(trial, naive, event);
    int64_t wait = decision.retry_after;
    if (wait && (!retry_passes(trial, wait) || (wait > 1 && retry_passes(trial, wait - 1))))
        FAIL("wrong time to retry at event %zu of: %s", trial->count, trial->text);
    if (!decision.allow && !*decision.reason)
        FAIL("no reason at event %zu of: %s", trial->count, trial->text);
    coverage->retries += wait > 0;
    return decision.allow;
}

/* As the broker catches up: `restored` or not, the monitor is shown all that is within its horizon.
 */
static void replay(struct trial *trial, bool restored)
{
    struct scenario *scenario = &trial->scenario;
    if (restored) {
        scenario_restart(scenario);
    } else {
        monitor_free(scenario->monitor);
        scenario->monitor = monitor_new(scenario->policy);
    }
    for (size_t i = 0; i < trial->count; i++)
        if (scenario->time - trial->events[i].time <= monitor_formula_horizon(scenario->monitor, 0))
            monitor_observe(scenario->monitor, &trial->events[i]);
}

static void run_trace(struct trial *trial, struct coverage *coverage)
{
    struct scenario *scenario = &trial->scenario;
    bool seen[2] = {false, false};
    while (trial->count < TRACE_LENGTH - 1) {
        scenario->time += SECONDS(draw(20) ? draw(3) : draw(15));
        uint64_t choice = draw(24);
        if (choice < 12) {
            seen[check_decision(trial, coverage)] = true;
        } else if (choice < 21) {
            struct naive_event naive;
            struct policy_event event = random_event(scenario, &naive);
            scenario_stamp(scenario, &event, EVENT_ALLOWED + draw(EVENT_ERROR));
            monitor_observe(scenario->monitor, &event);
            append(trial, naive, event);
        } else if (choice == 21 && trial->count % 3 == 0) {
            scenario_shed(scenario);
        } else if (choice == 21) {
            scenario_restart(scenario);
        } else {
            replay(trial, choice == 22);
        }
    }
    coverage->varied += seen[0] && seen[1];
}

static long count_runs(void)
{
    const char *asked = getenv("POLICY_PROPERTY_RUNS");
    return asked ? strtol(asked, NULL, 10) : DEFAULT_RUNS;
}

static void print_rule(struct buffer *text, const struct condition *condition)
{
    buffer_add_string(text, "permit (principal, action in [Action::\"http:request\", "
                            "Action::\"net:connect\"], resource) when temporal {");
    condition_print(text, condition);
    buffer_add_string(text, "};");
}

TEST(the_monitor_agrees_with_the_definitions)
{
    long runs = count_runs();
    struct coverage coverage = {0};
    for (long run = 0; run < runs; run++) {
        seed = run * 0x9E3779B97F4A7C15U;
        cleanup_arena struct arena arena = {0};
        cleanup_buffer struct buffer text = {0};
        const struct condition *condition = random_condition(&arena, draw, false);
        print_rule(&text, condition);
        struct trial trial = {scenario_start(text.data), condition, text.data};
        run_trace(&trial, &coverage);
        scenario_free(&trial.scenario);
    }
    CHECK(coverage.varied > runs / 3);
    CHECK(coverage.retries > runs / 2);
}

static const char *const kind_names[] = {"request", "allowed", "denied", "response", "error"};

static const char standard_schema[] =
    "entity User; entity Gate;"
    "action \"http:request\" appliesTo { principal: User, resource: Gate, context: {"
    "  tenant: Long, input: { host: String, port?: Long, refs: Set<String> } } };"
    "action \"net:connect\" appliesTo { principal: User, resource: Gate, context: {"
    "  tenant: Long, input: { host: String, port?: Long } } };";

/* Each key is pinned on every kind, or on some. Both `request` and `allowed` decide. */
static struct dialect random_dialect(struct buffer *events)
{
    struct dialect dialect = {.standard = true};
    unsigned universal = draw(4), partial = draw(4);
    for (size_t kind = 0; kind < COUNT_OF(kind_names); kind++) {
        unsigned pins = dialect.pins[kind] = universal | (partial & draw(4));
        buffer_printf(events, "%sevent <A>::%s { ...inputs(A), %s, at: { %s } }\n",
                      kind <= EVENT_ALLOWED ? "decision " : "", kind_names[kind],
                      pins & 1 ? "pin who: principalType(A) = principal" : "who: principalType(A)",
                      pins & 2 ? "pin tenant: Long = context.tenant" : "tenant: Long");
    }
    return dialect;
}

static struct naive_event random_line(struct buffer *line, int64_t time)
{
    struct naive_event event = {time, draw(4) > 0, draw(COUNT_OF(kind_names))};
    event.fields[SORT_HOST] = (int)draw(DOMAIN_SIZE);
    event.fields[SORT_PORT] = draw(8) ? (int)draw(DOMAIN_SIZE) : NO_PORT;
    event.refs = event.http ? draw(1 << DOMAIN_SIZE) : 0;
    event.keys = draw(2) ? draw(4) : 0;

    cleanup_buffer struct buffer input = {0};
    buffer_printf(&input, "input: {host: \"%s\", ", host_name(event.fields[SORT_HOST]));
    if (event.fields[SORT_PORT] != NO_PORT)
        buffer_printf(&input, "port: %d, ", event.fields[SORT_PORT]);
    else if (draw(2))
        buffer_add_string(&input, "port: null, ");
    buffer_add_string(&input, event.http ? "refs: [" : "");
    for (int host = DOMAIN_SIZE; host-- > 0;)
        if (event.refs >> host & 1)
            buffer_printf(&input, "\"%s\",", host_name(host));
    buffer_add_string(&input, event.http ? "]}" : "}");
    unsigned user = event.keys & 1, tenant = event.keys >> 1;
    buffer_printf(line,
                  "@%d scope(principal: User::\"%u\", resource: Gate::\"g\") request_context(%s, "
                  "tenant: %u) Action::\"%s\"::%s(%s, who: User::\"%u\", at: {tenant: %u})",
                  (int)(time / MICROSECONDS_PER_SECOND), user, input.data, tenant,
                  event.http ? "http:request" : "net:connect", kind_names[event.kind], input.data,
                  user, tenant);
    return event;
}

/* Returns whether there were both verdicts. */
static bool replay_random_trace(struct playback_files files, const struct condition *condition,
                                const struct dialect *dialect)
{
    cleanup_playback struct playback playback;
    playback_start(&playback, files, DO_NOT_VALIDATE);
    CHECK_OK(playback.policy, playback.err);
    struct naive_event trace[TRACE_LENGTH];
    bool seen[2] = {false, false};
    int64_t time = SECONDS(-20);
    for (size_t i = 0; i < TRACE_LENGTH; i++) {
        cleanup_buffer struct buffer line = {0};
        time += SECONDS(draw(20) ? draw(2) : draw(15));
        trace[i] = random_line(&line, time);
        const char *printed = playback_take(&playback, buffer_span(&line));
        if (trace[i].kind > EVENT_ALLOWED) {
            CHECK_STRING(printed, "");
            continue;
        }
        bool holds = naive_holds(condition, dialect, trace, i + 1);
        if (playback.last.outcome != (holds ? TRACE_ALLOW : TRACE_DENY) ||
            playback.last.error_count)
            FAIL("wrong at event %zu: %sof: %s\n%s", i, printed, files.policy, files.events);
        seen[holds] = true;
    }
    return seen[0] && seen[1];
}

TEST(replay_agrees_with_the_definitions_under_pins_and_with_absent_values)
{
    long runs = count_runs(), varied = 0;
    for (long run = 0; run < runs; run++) {
        seed = ~run * 0x9E3779B97F4A7C15U;
        cleanup_arena struct arena arena = {0};
        cleanup_buffer struct buffer text = {0};
        cleanup_buffer struct buffer events = {0};
        const struct condition *condition = random_condition(&arena, draw, true);
        print_rule(&text, condition);
        struct dialect dialect = random_dialect(&events);
        varied += replay_random_trace(
            (struct playback_files){text.data, standard_schema, events.data}, condition, &dialect);
    }
    CHECK(varied > runs / 4);
}
