/* The index must change nothing but the cost. */
#include "policy-lang/compiled.h"
#include "tests/policy/scenario.h"
#include "tests/unit/check.h"

static uint64_t seed;

static size_t draw(size_t bound)
{
    return check_random(&seed, bound);
}

#define ONE_OF(...) \
    ((const char *[]){__VA_ARGS__})[draw(sizeof((const char *[]){__VA_ARGS__}) / sizeof(char *))]

/* In a template, each `#` is a digit below 3 and each `~` a condition. */
struct subject {
    const char *action;
    const char *inputs[6];
    const char *outputs[4];
    const char *tests[28];
};

static const struct subject subjects[] = {
    {"shell:exec",
     {"program: \"p#\", subcommand: \"s#\", command: \"c# x#\", flags: [\"-#\", \"-#\"]",
      "program: \"p#\", command: \"c#\", cwd: \".\", effect: \"git:change\"",
      "program: \"p#\", command: \"c#\", cwd: \".\", args: [\"a#/x#\", \"a#/y\"]"},
     {"status: 0, ok: true", "status: #"},
     {"context.input.program == \"p#\"",
      "\"p#\" != context.input.program",
      "context.input.subcommand == \"s#\"",
      "[\"p#\", \"p#\"].contains(context.input.program)",
      "is_one_of(context.input.subcommand, \"s#\")",
      "context.input.flags.contains(\"-#\")",
      "context.input.flags.containsAny([\"-#\", \"-#\"])",
      "context.input.flags.containsAll([\"-#\", \"-#\"])",
      "[\"-#\"].containsAll(context.input.flags)",
      "[\"-#\"].containsAny(context.input.flags)",
      "context.input.flags.isEmpty()",
      "context.input.command like \"c#*\"",
      "context.input.command like \"*x#\"",
      "context.input.command like \"c#*#\"",
      "context.input.command like \"c#\"",
      "context.input.command like \"* x#*\"",
      "context.input.args like \"a#/*#\"",
      "context.input.program == context.input.command",
      "temporal { passed_within(#1s, \"c#\") }",
      "temporal { count_within(9s, Action::\"shell:exec\"::allowed{ input.program: \"p#\" }) > # }",
      "temporal { formerly within 5s Action::\"shell:exec\"::denied{ input.args: like \"a#*\" } }",
      ("temporal { previous within 3s Action::\"*\"::response{ output.ok: true,"
       " input.self_reported: _ } }"),
      "temporal { Action::\"shell:exec\"::request{ input.flags: contains \"-#\" } }"}},
    {"http:request",
     {"host: \"h#\", port: #, body_bytes: #, refs: [\"r#\"]", "host: \"h#\", port: #"},
     {"status: 20#"},
     {"context.input.host == \"h#\"", "context.input.port == #", "context.input.port > #",
      "context.input.body_bytes == #", "context.input.body_bytes < #",
      "(context.input has refs && context.input.port != #)", "context.input.refs.contains(\"r#\")",
      "context.input.refs like \"r#*\"", "context.input.port * 4611686018427387904 > #",
      "temporal { sum_within(n, 7s, Action::\"http:request\"::allowed{ input.body_bytes: n,"
      " input.host: context.input.host }) > # }",
      "temporal { sum_within(n, 4s, Action::\"http:request\"::allowed{ input.body_bytes: n,"
      " input.host: \"h#\" }) > # }",
      "temporal { formerly within 6s Action::\"http:request\"::allowed{ input.refs: contains"
      " \"r#\" } }",
      "temporal { formerly within 6s Action::\"http:request\"::response{ output.status: 20#,"
      " input.port: context.input.body_bytes } }"}},
    {"mcp:call",
     {"server: \"s#\", tool: \"t#\", args: {n: #, to: \"u#\", tags: [\"g#\"]}",
      "server: \"s#\", tool: \"t#\", args: {n: \"#\", to: #, tags: [\"g#\", #]}",
      "server: \"s#\", tool: \"t#\", args: {n: #.5, To: \"u#\", tags: \"g#\"}",
      "server: \"s#\", tool: \"t#\", args: {N: #, tags: [], on: true}"},
     {"result: {id: #}", "result: {id: \"#\"}", "result: {id: #.5}"},
     {"context.input.server == \"s#\"", "context.input.tool == \"t#\"", "context.input.args.n == #",
      "context.input.args.n != #", "context.input.args.n >= #", "context.input.args has n",
      "context.input.args has to", "context.input.args.on", "context.input.args.to like \"u#*\"",
      "[\"u#\", \"u#\"].contains(context.input.args.to)",
      "context.input.args.tags.contains(\"g#\")", "context.input.args.tags like \"g#\"",
      "context.input.args.tags.containsAny([\"g#\"])",
      ("temporal { sum_within(n, 8s, Action::\"mcp:call\"::allowed{ input.tool: \"t#\","
       " input.args.n: n }) > # }"),
      "temporal { count_within(8s, Action::\"mcp:call\"::allowed{ input.args.to: \"u#\" }) > # }",
      ("temporal { formerly within 5s Action::\"mcp:call\"::response{ input.server: \"s#\","
       " output.result.id: # } }"),
      ("temporal { formerly within 5s Action::\"mcp:call\"::response{"
       " output.result.id: context.input.args.n } }"),
      "temporal { Action::\"mcp:call\"::request{ input.tool: \"t#\", input.args.n: # } }"}},
};

static const char *draw_from(const char *const *templates)
{
    size_t count = 0;
    while (templates[count])
        count++;
    return templates[draw(count)];
}

static const char *draw_condition(const struct subject *subject, int depth)
{
    if (depth < 3 && draw(5) < 2)
        return ONE_OF("(~ && ~)", "(~ && ~ && ~)", "(~ || ~)", "!(~)", "(if ~ then ~ else ~)",
                      "((~) == (~))");
    if (draw(8))
        return draw_from(subject->tests);
    return ONE_OF("principal == Agent::\"a#\"", "principal in [Agent::\"a#\", Agent::\"a#\"]",
                  "principal is Agent in Agent::\"a#\"", "resource == Session::\"one\"",
                  "context.system.now.toTime().toSeconds() == 1#",
                  "context.system.now.toTime() > duration(\"#5s\")", "true");
}

static void fill(struct buffer *out, const char *template, const struct subject *subject, int depth)
{
    for (; *template; template ++)
        if (subject && *template == '~')
            fill(out, draw_condition(subject, depth), subject, depth + 1);
        else
            buffer_add_char(out, *template == '#' ? (char)('0' + draw(3)) : *template);
}

static const char *filled(struct arena *arena, const char *template)
{
    cleanup_buffer struct buffer text = {0};
    fill(&text, template, NULL, 0);
    return arena_span(arena, buffer_span(&text));
}

static void draw_policy(struct buffer *out, const struct subject *subject)
{
    buffer_add_string(out, "def cedar is_one_of(?x, ?y) { [?y, \"none\"].contains(?x) };\n");
    for (size_t rules = 2 + draw(14); rules; rules--) {
        buffer_printf(out, "%s (principal, action == Action::\"%s\", resource)",
                      ONE_OF("permit", "permit", "permit", "forbid"), subject->action);
        for (size_t clauses = 1 + draw(3); clauses; clauses--)
            fill(out, ONE_OF(" when { ~ }", " when { ~ }", " unless { ~ }"), subject, 0);
        buffer_add_string(out, ";\n");
    }
}

static const struct index *index_of_all(struct policy *policy, size_t count)
{
    struct trigger_maker maker = {{&policy->arena, &policy->arena}, {.always = true}};
    struct trigger **triggers = arena_new(&policy->arena, struct trigger *, count);
    for (size_t i = 0; i < count; i++)
        triggers[i] = &maker.always;
    return index_new(&maker, triggers, count);
}

/* It evaluates every rule, and offers every event to every table. */
static struct scenario start_unindexed(const char *text)
{
    struct scenario scenario = scenario_start(text);
    struct policy *policy = scenario.policy;
    policy->rule_index = index_of_all(policy, policy->program.rules.count);
    policy->table_index = index_of_all(policy, policy->tables.count);
    return scenario;
}

static void describe_decision(struct buffer *out, const struct policy_decision *decision)
{
    buffer_printf(out, "allow %d, permitted %d, rules", decision->allow, decision->permitted);
    for (size_t i = 0; i < decision->rule_count; i++)
        buffer_printf(out, " %d", decision->rules[i]->line);
    for (size_t i = 0; i < decision->failure_count; i++)
        buffer_printf(out, "; %d fails: %s", decision->failures[i].rule->line,
                      decision->failures[i].message);
    /* For a default deny, a permit that was skipped no longer gives its reason. */
    if (decision->rule_count)
        buffer_printf(out, "; %s", decision->reason);
}

/* Leaves out some fields, or some of those that may be unknown. */
static struct value without_some(struct arena *arena, struct value input, bool only_uncertain)
{
    struct field *fields = arena_new(arena, struct field, input.record.count);
    size_t count = 0;
    for (size_t i = 0; i < input.record.count; i++) {
        struct span name = input.record.fields[i].name;
        bool uncertain = span_is(name, "refs") || span_is(name, "body_bytes");
        if ((only_uncertain && !uncertain) || draw(4))
            fields[count++] = input.record.fields[i];
    }
    return value_record(fields, count);
}

/* A verdict that does not look back must be the same with no past. */
static void check_glance(struct scenario *scenario, const struct policy_event *request)
{
    struct policy_event asked = *request;
    asked.kind = EVENT_REQUEST;
    if (policy_looks_back(scenario->policy, &asked, &scenario->arena))
        return;
    struct monitor *fresh = monitor_new(scenario->policy);
    CHECK_INT(monitor_decide(fresh, &asked, &scenario->arena).allow, scenario->decision.allow);
    monitor_free(fresh);
}

/* Draws a request, puts it through every pass, and writes down all that is said. */
static void play_request(struct scenario *scenario, const struct subject *subject,
                         struct buffer *out)
{
    struct arena *arena = &scenario->arena;
    scenario->time += SECONDS(draw(3));
    scenario->agent = filled(arena, "a#");
    const char *input = filled(arena, draw_from(subject->inputs));
    struct policy_event request = scenario_request(scenario, subject->action, input);
    request.input = without_some(arena, request.input, true);
    struct policy_event partial = request;
    partial.input = without_some(arena, request.input, false);
    buffer_printf(out, "%s: may %d, ", input, policy_may_allow(scenario->policy, &partial, arena));

    scenario_stamp(scenario, &request, EVENT_REQUEST);
    scenario->decision = monitor_decide(scenario->monitor, &request, arena);
    describe_decision(out, &scenario->decision);
    check_glance(scenario, &request);
    buffer_printf(out, "; round %d", monitor_still_allows(scenario->monitor, &request, arena));

    /* As under an earlier policy, which lets unusable values into the past. */
    bool allowed = scenario->decision.allow || draw(2);
    scenario_stamp(scenario, &request, allowed ? EVENT_ALLOWED : EVENT_DENIED);
    monitor_observe(scenario->monitor, &request);
    if (allowed)
        scenario_end(scenario, request, filled(arena, draw_from(subject->outputs)));
    if (!draw(16))
        scenario_restart(scenario);
}

TEST(skipping_rules_and_tables_changes_nothing)
{
    int64_t allowed = 0, failed = 0;
    for (uint64_t trial = 1; trial <= 600; trial++) {
        seed = trial;
        const struct subject *subject = &subjects[trial % COUNT_OF(subjects)];
        cleanup_buffer struct buffer text = {0};
        draw_policy(&text, subject);
        cleanup_scenario struct scenario indexed = scenario_start(text.data);
        cleanup_scenario struct scenario plain = start_unindexed(text.data);
        for (int i = 0; i < 30; i++) {
            cleanup_buffer struct buffer actual = {0};
            cleanup_buffer struct buffer expected = {0};
            uint64_t before = seed;
            play_request(&indexed, subject, &actual);
            seed = before;
            play_request(&plain, subject, &expected);
            if (!string_equal(actual.data, expected.data))
                FAIL("seed %d, request %d\n%s\nexpected %s\ngot %s", (int)trial, i, text.data,
                     expected.data, actual.data);
            allowed += indexed.decision.allow;
            failed += indexed.decision.failure_count > 0;
        }
    }
    CHECK(allowed > 2000 && failed > 2000);
}

/* Each `N` is the rule's number, each `Q` its quotient by 32, and each `R` the remainder. */
static const char *numbered(struct arena *arena, const char *template, int number)
{
    cleanup_buffer struct buffer text = {0};
    for (; *template; template ++)
        if (strchr("NQR", *template))
            buffer_printf(&text, "%d",
                          *template == 'N'   ? number
                          : *template == 'Q' ? number / 32
                                             : number % 32);
        else
            buffer_add_char(&text, *template);
    return arena_span(arena, buffer_span(&text));
}

struct family {
    const char *action;
    const char *input;
    const char *clauses;
};

/* For a few requests that each concern one forbid, with their outcomes. */
static int64_t steps_among(const struct family *family, int rules)
{
    cleanup_arena struct arena arena = {0};
    cleanup_buffer struct buffer text = {0};
    buffer_add_string(&text, PERMIT_ALL);
    for (int i = 0; i < rules; i++)
        buffer_printf(&text, "forbid (principal, action == Action::\"%s\", resource) %s;\n",
                      family->action, numbered(&arena, family->clauses, i));
    cleanup_scenario struct scenario scenario = scenario_start(text.data);
    int64_t steps = 0, refusals = 0;
    for (int i = 0; i < 12; i++) {
        scenario.agent = numbered(&arena, "aN", i % 4);
        refusals +=
            !scenario_allows(&scenario, family->action, numbered(&arena, family->input, i % 4));
        CHECK_INT(scenario.decision.failure_count, 0);
        steps += scenario.decision.steps;
    }
    CHECK(refusals > 0);
    return steps;
}

TEST(a_thousand_rules_on_distinct_things_take_no_more_steps_than_ten)
{
    static const struct family families[] = {
        {"shell:exec", "program: \"pN\"", "when { context.input.program == \"pN\" }"},
        {"shell:exec", "program: \"pN\"", "unless { context.input.program != \"pN\" }"},
        {"shell:exec", "program: \"pN\"",
         "when { context.input.name == \"pN\" || [\"pN\", \"qN\"].contains(context.input.program) "
         "}"},
        {"shell:exec", "program: \"pN\", command: \"pN --xN\"",
         "when { context.input.command like \"*--xN*\" } when { context.input.program == \"pN\" }"},
        {"shell:exec", "command: \"pN run\"", "when { context.input.command like \"pN *\" }"},
        {"shell:exec", "ancestors: [\"sh\", \"pN\"]",
         "when { context.input.ancestors.contains(\"pN\") }"},
        {"shell:exec", "", "when { principal in Agent::\"aN\" }"},
        {"shell:exec", "program: \"pN\"",
         "when { context.system.now.toTime() < duration(\"1hNs\") && context.input.program == "
         "\"pN\" }"},
        {"shell:exec", "program: \"pN\"",
         "unless temporal { passed_within(15m, \"checkN\") } when { context.input.program == "
         "\"pN\" }"},
        {"shell:exec", "program: \"pN\"",
         "when temporal { Action::\"shell:exec\"::request{ input.program: \"pN\" } && formerly "
         "within 1h Action::\"shell:exec\"::allowed{ input.program: \"pN\" } }"},
        {"http:request", "host: \"api.hN.test\"", "when { context.input.host like \"*.hN.test\" }"},
        {"mcp:call", "server: \"sQ\", tool: \"tR\"",
         "when { context.input.server == \"sQ\" && context.input.tool == \"tR\" } when temporal { "
         "count_within(1h, Action::\"mcp:call\"::request{ input.server: \"sQ\", input.tool: \"tR\" "
         "}) > 1 }"},
        {"mcp:call", "tool: \"tN\", args: {n: 5000}",
         "when { context.input.args has n && context.input.args.n > N && context.input.tool == "
         "\"tN\" }"},
        {"mcp:call", "tool: \"tN\", args: {nN: 3}",
         "when temporal { sum_within(n, 1h, Action::\"mcp:call\"::allowed{ input.tool: \"tN\", "
         "input.args.nN: n }) > 5 } when { context.input.tool == \"tN\" }"},
    };
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        int64_t few = steps_among(&families[i], 10), many = steps_among(&families[i], 1000);
        if (many > few + few / 4)
            FAIL("%d steps, and %d with ten: %s", (int)many, (int)few, families[i].clauses);
    }
}
