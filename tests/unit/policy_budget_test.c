/* Counts, sums and cool-downs: their verdicts, their reasons and their cost. */
#include "tests/policy/scenario.h"
#include "tests/unit/check.h"

#define CALL "Action::\"mcp:call\""
#define FORBID_CALLS PERMIT_ALL "forbid (principal, action == " CALL ", resource) "
#define LIMIT(condition) FORBID_CALLS "when temporal { " condition " };"

static bool call(struct scenario *scenario, const char *input)
{
    return scenario_allows(scenario, "mcp:call", input);
}

/* Checks the promised wait against a real retry. */
static void check_wait(struct scenario *scenario, const char *input, int64_t wait)
{
    CHECK(!call(scenario, input));
    CHECK_INT(scenario->decision.retry_after, wait);
    scenario->time += wait;
    CHECK(call(scenario, input));
}

TEST(a_quota_is_exact_and_refusals_spend_nothing)
{
    cleanup_scenario struct scenario s = scenario_start(
        FORBID_CALLS
        "when { context.input.server == \"aws\" && context.input.method == \"tools/call\" }"
        "when temporal { (count_within(1h, " CALL "::allowed{ input.server: \"aws\", "
        "input.method: \"tools/call\" })) >= 60 };");
    static const char aws[] = "server: \"aws\", method: \"tools/call\"";
    for (int i = 0; i < 70; i++, s.time += SECONDS(1))
        CHECK_INT(call(&s, aws), i < 60);
    CHECK_STRING(
        s.decision.reason,
        "60 calls with server \"aws\" and method \"tools/call\" were allowed in the last 1h, "
        "and the rule forbids 60 or more");
    CHECK(call(&s, "server: \"docs\", method: \"tools/call\""));
    check_wait(&s, aws, HOURS(1) - SECONDS(70) + 1);
    CHECK(!call(&s, aws));
}

TEST(a_budget_can_be_kept_for_each_agent_and_tool)
{
    cleanup_scenario struct scenario s = scenario_start(
        "@id(\"calls\") permit (principal, action == " CALL ", resource) when temporal { bind(n, "
        "count_within(1m, " CALL
        "::allowed{input.tool: context.input.tool, callerPrincipal: principal}),"
        " 1 > n) };");
    CHECK(call(&s, "tool: \"a\"") && call(&s, "tool: \"b\"") && !call(&s, "tool: \"a\""));
    CHECK_STRING(
        s.decision.reason,
        "rule calls does not permit it: 1 call with tool \"a\" was allowed for this agent in the "
        "last 1m, and the rule needs less than 1");
    s.agent = "other";
    CHECK(call(&s, "tool: \"a\""));
    check_wait(&s, "tool: \"a\"", MINUTES(1) + 1);
}

TEST(the_wait_allows_for_the_refusal_and_the_retry_themselves)
{
    static const char *const limits[] = {LIMIT("count_within(1m, " CALL "::request{}) > 2"),
                                         LIMIT("count_within(1m, " CALL "::allowed{}) >= 2")};
    for (int i = 0; i < 2; i++) {
        cleanup_scenario struct scenario s = scenario_start(limits[i]);
        for (int n = 0; n < 2; n++, s.time += SECONDS(10))
            CHECK(call(&s, ""));
        check_wait(&s, "", SECONDS(i ? 40 : 50) + 1);
    }
}

TEST(no_wait_is_promised_when_another_rule_would_still_refuse)
{
    cleanup_scenario struct scenario s = scenario_start(
        LIMIT("formerly within 10m " CALL "::allowed{}") FORBID_CALLS
        "unless temporal { formerly within 15m Action::\"shell:exec\"::allowed{} };");
    scenario_begin(&s, "shell:exec", "");
    int64_t first = scenario_begin(&s, "mcp:call", "").request;
    check_wait(&s, "", MINUTES(10) + 1);
    CHECK(!call(&s, ""));
    CHECK_STRING(s.decision.reason, "a call was allowed at 00:10:00Z, within the last 10m");
    CHECK(s.decision.cause > first);
    CHECK_INT(s.decision.retry_after, 0);
}

TEST(a_rule_about_the_time_of_day_has_a_wait_too)
{
    cleanup_scenario struct scenario s =
        scenario_start(FORBID_CALLS "when { context.system.now.toTime() < duration(\"9h\") };");
    check_wait(&s, "", HOURS(9));
}

#define SPENT(kind) \
    "sum_within(n, 1h, " CALL "::" kind "{input.tool: \"pay\", input.args.amount: n})"

static bool pay(struct scenario *scenario, const char *amount)
{
    return call(scenario,
                arena_printf(&scenario->arena, "tool: \"pay\", args: {amount: %s}", amount));
}

TEST(equal_amounts_all_count_toward_a_sum)
{
    cleanup_scenario struct scenario s = scenario_start(LIMIT(SPENT("allowed") " >= 100"));
    CHECK(pay(&s, "50") && pay(&s, "50") && !pay(&s, "1"));
    CHECK_CONTAINS(
        s.decision.reason,
        "args.amount adds up to 100 over the calls with tool \"pay\" that were allowed in "
        "the last 1h, and the rule forbids 100 or more");
}

TEST(a_sum_does_not_wrap_round)
{
    cleanup_scenario struct scenario s = scenario_start(LIMIT(SPENT("request") " > 100"));
    CHECK(!pay(&s, "9223372036854775807") && !pay(&s, "9223372036854775807"));
    s.time += MINUTES(30);
    CHECK(!pay(&s, "7"));
    s.time += MINUTES(31);
    CHECK(pay(&s, "93") && !pay(&s, "1"));
}

TEST(an_amount_that_cannot_be_added_refuses_its_own_request_only)
{
    static const char *const limits[] = {LIMIT(SPENT("allowed") " > 100"),
                                         LIMIT(SPENT("request") " > 100")};
    static const char *const amounts[] = {"\"500\"", "500.5", "-500"};
    for (size_t i = 0; i < COUNT_OF(limits) * COUNT_OF(amounts); i++) {
        cleanup_scenario struct scenario s = scenario_start(limits[i % 2]);
        CHECK(!pay(&s, amounts[i / 2]));
        CHECK_CONTAINS(
            s.decision.reason,
            arena_printf(&s.arena, "input.args.amount is %s, which is not", amounts[i / 2]));
        CHECK_INT(s.decision.retry_after, 0);
        CHECK(pay(&s, "5") && call(&s, "tool: \"pay\""));
        CHECK(call(&s, "tool: \"look\", args: {amount: \"all\"}"));
    }
}

TEST(an_outcome_that_cannot_be_added_denies_until_it_leaves_the_window)
{
    cleanup_scenario struct scenario s =
        scenario_start(LIMIT("sum_within(n, 1h, " CALL "::response{output.result.cost: n}) > 100"));
    scenario_run(&s, "mcp:call", "", "result: {cost: 0.5}");
    scenario_restart(&s);
    CHECK(!call(&s, ""));
    CHECK_CONTAINS(s.decision.reason, "an earlier event could not be taken into account: "
                                      "output.result.cost is 0.5");
    check_wait(&s, "", HOURS(1) + 1);
}

TEST(distinct_values_are_counted_once_and_last_from_their_latest_use)
{
    cleanup_scenario struct scenario s =
        scenario_start(LIMIT("count_distinct_within(t, 1m, " CALL "::request{input.tool: t}) > 2"));
    CHECK(call(&s, "tool: \"a\""));
    s.time += SECONDS(10);
    CHECK(call(&s, "tool: \"b\""));
    s.time += SECONDS(10);
    CHECK(call(&s, "tool: \"a\""));
    check_wait(&s, "tool: \"c\"", SECONDS(50) + 1);
}

TEST(the_members_of_a_large_set_are_counted_once_however_often_it_recurs)
{
    enum {
        MEMBERS = 30000
    };
    cleanup_scenario struct scenario s =
        scenario_start(LIMIT("count_distinct_within(a, 1m, "
                             "Action::\"shell:exec\"::allowed{input.args: contains a}) > 0"));
    cleanup_buffer struct buffer args = {0};
    for (int i = 0; i < MEMBERS; i++)
        buffer_printf(&args, "\"%d\",", i);
    struct policy_event command =
        scenario_request(&s, "shell:exec", arena_printf(&s.arena, "args: [%s]", args.data));
    for (int i = 0; i < 4; i++)
        CHECK(scenario_decide(&s, &command));
    CHECK(!call(&s, ""));
    CHECK_CONTAINS(s.decision.reason,
                   "args has 30000 different values among the commands that ran");
}

TEST(field_patterns_can_be_globs_or_members)
{
    cleanup_scenario struct scenario s = scenario_start(
        LIMIT("formerly within 1h Action::\"shell:exec\"::allowed{ input.command: like \"cat *\", "
              "input.args: like \"*.env\", input.flags: contains \"-n\", "
              "input.ancestors contains context.input.caller }"));
    scenario_begin(&s, "shell:exec",
                   "command: \"cat x\", args: [\"x\"], flags: [\"-n\"], ancestors: [\"a\"]");
    CHECK(call(&s, "caller: \"a\""));
    scenario_begin(
        &s, "shell:exec",
        "command: \"cat x\", args: [\"x\", \".env\"], flags: [\"-n\"], ancestors: [\"a\", \"b\"]");
    CHECK(call(&s, "caller: \"c\"") && !call(&s, "caller: \"b\""));
    CHECK_STRING(
        s.decision.reason,
        "a command with command like \"cat *\" ran at 00:00:00Z with args like \"*.env\", flags "
        "containing \"-n\" and ancestors containing \"b\", within the last 1h");
}

TEST(a_member_of_an_open_record_correlates_whatever_its_type)
{
    cleanup_scenario struct scenario s = scenario_start(
        LIMIT("formerly within 1h " CALL "::allowed{input.args.to: context.input.args.to}"));
    static const char *const inputs[] = {"args: {to: 1}", "args: {to: \"1\"}", "args: {to: [1]}",
                                         "args: {to: {a: [1, 2]}}", "args: {to: {b: [1, 2]}}"};
    for (size_t i = 0; i < COUNT_OF(inputs); i++)
        CHECK(call(&s, inputs[i]) && !call(&s, inputs[i]));
    CHECK(!call(&s, ""));
    CHECK_CONTAINS(s.decision.reason, "context.input.args.to is missing");
}

TEST(blocks_inside_an_expression_are_explained_where_they_mattered)
{
    cleanup_scenario struct scenario s = scenario_start(
        FORBID_CALLS "unless { if context.input.tool == \"a\" then"
                     " temporal { formerly within 1m Action::\"fs:read\"::allowed{} } ||"
                     " temporal { formerly within 2m Action::\"fs:write\"::allowed{} }"
                     " else temporal { previous within 1m Action::\"fs:delete\"::allowed{} } };");
    CHECK(!call(&s, "tool: \"a\""));
    CHECK_STRING(s.decision.reason, "no file was read in the last 1m; "
                                    "no file was written in the last 2m");
    scenario_begin(&s, "fs:write", "");
    CHECK(call(&s, "tool: \"a\"") && !call(&s, "tool: \"b\""));
    CHECK_STRING(s.decision.reason, "no file was deleted just before this, within 1m");
}

TEST(a_macro_can_add_fields_and_never_captures_a_variable)
{
    cleanup_scenario struct scenario s = scenario_start(
        "def temporal pending(?w, ?start, ?end) { count for ($id: String). where formerly within "
        "?w "
        "?start{requestId: $id} && !formerly within ?w ?end{requestId: $id} };" LIMIT(
            "exists (id: String). " CALL "::request{input.tool: id} && pending(1h, " CALL
            "::allowed{input.tool: id}, " CALL "::response{}) >= 2"));
    struct policy_event first = scenario_begin(&s, "mcp:call", "tool: \"a\"");
    CHECK(call(&s, "tool: \"a\"") && !call(&s, "tool: \"a\"") && call(&s, "tool: \"b\""));
    scenario_end(&s, first, "");
    CHECK(call(&s, "tool: \"a\""));
}

/* Shows the monitor `count` allowed calls, each with a request id of its own. */
static void flood(struct scenario *scenario, int count)
{
    struct policy_event event = scenario_request(scenario, "mcp:call", "args: {n: 1}");
    for (int i = 0; i < count; i++, scenario->time++) {
        scenario_stamp(scenario, &event, EVENT_ALLOWED);
        event.request = event.position;
        monitor_observe(scenario->monitor, &event);
    }
}

TEST(a_decision_past_the_work_limit_is_a_denial)
{
    cleanup_scenario struct scenario s = scenario_start(
        PERMIT_ALL
        "permit (principal, action, resource) when temporal { exists (a: String). exists "
        "(b: String). formerly within 1h " CALL "::allowed{requestId: a} && formerly within "
        "1h " CALL "::allowed{requestId: b} && a != b && !(a != b) };");
    CHECK(call(&s, ""));
    flood(&s, 3000);
    CHECK(!call(&s, "") && !s.decision.permitted);
    CHECK_CONTAINS(s.decision.reason, "it takes more than 4000000 steps");
}

/* `n == n` keeps the second from being worked out as all requests less the refused ones. */
TEST(what_is_spent_is_the_same_with_and_without_visiting_the_window)
{
#define PAYMENT CALL "::request{input.tool: context.input.tool, input.args.amount: n"
#define SPENDING(total) \
    PERMIT_ALL "forbid (principal, action == " CALL ", resource) when temporal {" total " > 20};"
    cleanup_scenario struct scenario quick =
        scenario_start(SPENDING("spent_within(n, 1m, " PAYMENT "})"));
    cleanup_scenario struct scenario slow = scenario_start(SPENDING(
        "(sum n for (n: Long), (id: String). where formerly within 1m " PAYMENT ", requestId: id}"
        "&& !formerly within 1m " CALL "::denied{requestId: id} && n == n)"));
    uint64_t seed = 1;
    int allowed = 0;
    for (int i = 0; i < 600; i++) {
        slow.time = quick.time += SECONDS(check_random(&seed, 8));
        int tool = (int)check_random(&seed, 2), amount = (int)check_random(&seed, 12) - 1;
        char *input = arena_printf(&quick.arena, "tool: \"%d\", args: {amount: %d}", tool, amount);
        CHECK_INT(call(&quick, input), call(&slow, input));
        CHECK_INT(quick.decision.retry_after, slow.decision.retry_after);
        allowed += quick.decision.allow;
        if (i % 50 == 0)
            scenario_restart(&quick);
    }
    CHECK(allowed > 100 && allowed < 500);
}

/* Were any of these to visit its rows, so many rules would pass the work limit. */
TEST(gates_counts_and_sums_cost_the_same_whatever_is_in_the_window)
{
    static const char *const conditions[] = {
        "count_within(1h, " CALL "::allowed{input.tool: context.input.tool}) < 0",
        "count_within(1h, exists (n: Long). " CALL "::allowed{input.args.n: n} && n > 0) < 0",
        "sum_within(n, 1h, " CALL "::allowed{input.args.n: n, callerPrincipal: principal}) < 0",
        "count_distinct_within(id, 1h, " CALL "::allowed{requestId: id}) < 0",
        "(count for (t: Timepoint). where !" CALL "::error{} since within 1h (" CALL
        "::allowed{} && tp(t))) < 0",
        "!" CALL "::request{} since within 1h " CALL "::allowed{}",
        "operations_within(1h, \"\") < 0",
        "(count for (id: String). where formerly within 1h " CALL "::allowed{requestId: id}"
        " && !" CALL "::request{input.tool: \"x\"}) < 0",
        "exists (id: String). formerly within 1h " CALL "::allowed{requestId: id}"
        " && id == context.input.tool",
    };
    cleanup_buffer struct buffer text = {0};
    for (size_t i = 0; i < 500 * COUNT_OF(conditions); i++)
        buffer_printf(&text, LIMIT("%s"), conditions[i % COUNT_OF(conditions)]);
    cleanup_scenario struct scenario s = scenario_start(text.data);
    flood(&s, 20000);
    CHECK(call(&s, ""));
}

TEST(state_follows_the_window_and_not_the_size_of_values)
{
    cleanup_scenario struct scenario s = scenario_start(
        LIMIT("count_within(1m, " CALL "::allowed{input.tool: context.input.tool}) >= 1"));
    size_t empty = scenario_restart(&s);
    enum {
        SIZE = 2 << 20
    };
    char *input = arena_printf(&s.arena, "tool: \"%*s\"", SIZE, "");
    CHECK(call(&s, input) && !call(&s, input));
    CHECK(strlen(s.decision.reason) < 300);
    input[SIZE] = 'x';
    CHECK(call(&s, input));
    CHECK(scenario_restart(&s) < empty + 200);
    s.time += MINUTES(2);
    scenario_begin(&s, "shell:exec", "");
    CHECK_INT(scenario_restart(&s), empty);
}

TEST(an_operation_counts_once_and_is_never_stopped_halfway)
{
    cleanup_scenario struct scenario s = scenario_start(
        PERMIT_ALL "forbid (principal, action, resource) when { context.input.effect == \"e\" }"
                   "when temporal { operations_within(1h, \"e\") >= 2 };");
    static const char nested[] = "effect: \"e\", operation: \"a\", ancestor_effects: [\"e\"]";
    CHECK(scenario_allows(&s, "shell:exec", "effect: \"e\", operation: \"a\""));
    CHECK(scenario_allows(&s, "shell:exec", nested));
    CHECK(scenario_allows(&s, "shell:exec", "effect: \"e\", operation: \"b\""));
    CHECK(!scenario_allows(&s, "shell:exec", "effect: \"e\", operation: \"c\""));
    CHECK_INT(s.decision.retry_after, HOURS(1) + 1);

    s.time += HOURS(2); /* the first is still running, and others fill the budget again */
    CHECK(scenario_allows(&s, "shell:exec", "effect: \"e\", operation: \"d\""));
    CHECK(scenario_allows(&s, "shell:exec", "effect: \"e\", operation: \"e\""));
    CHECK(scenario_allows(&s, "shell:exec", nested));
    CHECK(scenario_allows(&s, "http:request", nested));
}
