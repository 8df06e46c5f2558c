/* Gauges: which conditions are budgets, and that they read what decides. */
#include "policy-lang/explain/gauges.h"
#include "tests/policy/scenario.h"
#include "tests/unit/check.h"

#define CALL "Action::\"mcp:call\""
#define LIMIT(condition) \
    PERMIT_ALL "forbid (principal, action == " CALL ", resource) when temporal { " condition " };"
#define CALLS "count_within(1m, " CALL "::allowed{ input.tool: context.input.tool })"

static int64_t reading(struct scenario *scenario, const struct gauge *gauge,
                       const struct policy_event *request)
{
    struct gauge_key key;
    int64_t value = -1;
    CHECK(gauge_key_of(scenario->policy, gauge, request, &key, &scenario->arena));
    CHECK(gauge_read(scenario->monitor, gauge, key.cells, scenario->time, &value));
    return value;
}

TEST(a_request_is_refused_exactly_when_its_gauge_is_at_the_limit)
{
    static const char *const policies[] = {
        LIMIT(CALLS " >= 4"),
        LIMIT("4 <= " CALLS),
        LIMIT("!(" CALLS " < 4)"),
        LIMIT("bind(n, " CALLS ", n >= 4)"),
        LIMIT("sum_within(n, 1m, " CALL "::allowed{ input.args.n: n }) >= 4"),
        LIMIT("count_distinct_within(tool, 1m, " CALL "::allowed{ input.tool: tool }) >= 4"),
        LIMIT("(count for (at: Timepoint). where !" CALL "::denied{} since within 1m (" CALL
              "::allowed{} && tp(at))) >= 4"),
    };
    unsigned seed = 1;
    for (size_t i = 0; i < COUNT_OF(policies); i++) {
        cleanup_scenario struct scenario s = scenario_start(policies[i]);
        struct gauges gauges = policy_gauges(s.policy, &s.arena);
        CHECK_INT(gauges.count, 1);
        CHECK_INT(gauges.items->limit, 4);
        CHECK_INT(gauges.items->window, MINUTES(1));
        int refused = 0;
        for (int turn = 0; turn < 500; turn++) {
            s.time += SECONDS(rand_r(&seed) % 10);
            struct policy_event request =
                scenario_request(&s, "mcp:call",
                                 arena_printf(&s.arena, "tool: \"t%d\", args: {n: %d}",
                                              rand_r(&seed) % 4, turn % 3));
            bool is_full = reading(&s, gauges.items, &request) >= 4;
            CHECK_INT(scenario_decide(&s, &request), !is_full);
            refused += is_full;
        }
        CHECK(refused > 0 && refused < 500);
    }
}

TEST(a_gauge_is_named_as_its_rule_was_written)
{
    cleanup_scenario struct scenario s =
        scenario_start(LIMIT("calls_within(1h, \"aws\", context.input.tool) >= 60"));
    const struct gauge *gauge = policy_gauges(s.policy, &s.arena).items;
    CHECK_STRING(gauge->text, "calls_within(1h, \"aws\", context.input.tool) >= 60");
    struct policy_event request = scenario_request(&s, "mcp:call", "tool: \"put\"");
    struct gauge_key key;
    CHECK(gauge_key_of(s.policy, gauge, &request, &key, &s.arena));
    CHECK_STRING(key.text, "context.input.tool = \"put\"");
    request = scenario_request(&s, "shell:exec", "");
    CHECK(!gauge_key_of(s.policy, gauge, &request, &key, &s.arena));
}

TEST(an_operation_counts_once)
{
    cleanup_scenario struct scenario s =
        scenario_start(LIMIT("operations_within(1h, \"git:push\") >= 2"));
    const struct gauge *gauge = policy_gauges(s.policy, &s.arena).items;
    for (int i = 0; i < 3; i++)
        scenario_begin(&s, "shell:exec", "effect: \"git:push\", operation: \"one\"");
    struct policy_event request = scenario_request(&s, "mcp:call", "");
    CHECK_INT(reading(&s, gauge, &request), 1);
}

TEST(what_has_no_fixed_limit_is_no_gauge)
{
    static const char *const policies[] = {
        LIMIT("formerly within 1m " CALL "::allowed{}"),
        LIMIT(CALLS " > count_within(1h, " CALL "::denied{})"),
        LIMIT("exists (tool: String). (" CALL
              "::request{ input.tool: tool } && count_within(1m, " CALL
              "::allowed{ input.tool: tool }) >= 4)"),
    };
    for (size_t i = 0; i < COUNT_OF(policies); i++) {
        cleanup_scenario struct scenario s = scenario_start(policies[i]);
        CHECK_INT(policy_gauges(s.policy, &s.arena).count, 0);
    }
}
