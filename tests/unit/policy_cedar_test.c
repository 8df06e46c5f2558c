/* Rules without a past: expressions, scopes, annotations and the decision they add up to. */
#include "tests/policy/scenario.h"
#include "tests/unit/check.h"

static const char call[] =
    "server: \"bank\", tool: \"pay\", ancestors: [\"make\", \"node\"], args: "
    "{amount: 500, text: \"500\", half: 500.5, to: {name: \"x\"}, "
    "tags: [\"a\"], mixed: [1, \"a\"]}";

/* Returns "true", "false", or why it could not be evaluated. */
static const char *outcome(struct arena *arena, const char *condition)
{
    cleanup_scenario struct scenario s = scenario_start(arena_printf(
        arena,
        PERMIT_ALL "forbid (principal, action == Action::\"mcp:call\", resource) when { %s };",
        condition));
    if (scenario_allows(&s, "mcp:call", call))
        return "false";
    return arena_string(arena, *s.decision.reason ? s.decision.reason : "true");
}

static void check_outcome(const char *condition, const char *expected)
{
    cleanup_arena struct arena arena = {0};
    const char *actual = outcome(&arena, condition);
    if (!strstr(actual, expected))
        FAIL("%s: expected %s, got %s", condition, expected, actual);
}

static void check_all_true(const char *const *conditions)
{
    cleanup_arena struct arena arena = {0};
    for (; *conditions; conditions++) {
        check_outcome(*conditions, "true");
        check_outcome(arena_printf(&arena, "true && !(%s)", *conditions), "false");
    }
}

#define ALL_TRUE(...) check_all_true((const char *const[]){__VA_ARGS__, NULL})

TEST(operators_have_cedars_precedence)
{
    ALL_TRUE("1 + 2 * 3 == 7", "10 - 3 - 2 == 5", "-(2 - 3) == 1", "--3 == 3", "2 -1 == 1",
             "true || false && false", "!!true", "1 < 2 && 2 <= 2 && 3 > 2 && 3 >= 3 && 1 != 2",
             "if 1 > 2 then false else if true then true else false",
             "-9223372036854775808 < 9223372036854775807");
}

TEST(evaluation_stops_at_the_operand_that_settles_it)
{
    ALL_TRUE("1 < 2 || context.input.args.absent", "!(1 > 2 && context.input.args.absent)",
             "if 1 < 2 then 1 < 2 else context.input.args.absent");
}

TEST(arithmetic_that_overflows_is_a_fault)
{
    check_outcome("9223372036854775807 + 1 > 0", "9223372036854775807 + 1 overflows");
    check_outcome("-9223372036854775808 - 1 > 0", "overflows");
    check_outcome("4294967296 * 4294967296 > 0", "overflows");
    check_outcome("-(-9223372036854775808) > 0", "overflows");
    check_outcome("context.system.now.offset(duration(\"9223372036854775807ms\")) > "
                  "context.system.now",
                  "overflows");
}

TEST(strings_have_escapes_and_like_has_wildcards)
{
    ALL_TRUE("\"\\u{e9}\\x41\\n\\\"\" == \"éA\\u{a}\\x22\"", "\"a\\0b\" != \"a\"",
             "\"\" like \"*\"", "\"abcbd\" like \"a*b*d\"", "!(\"aba\" like \"ab*ba\")",
             "\"a*\" like \"a\\*\"", "!(\"ab\" like \"a\\*\")", "!(\"abc\" like \"b\")",
             "\"abc\" like \"**c\"", "!(\"abc\" like \"*c*b*\")");
}

TEST(like_on_a_set_matches_any_member)
{
    ALL_TRUE("context.input.ancestors like \"no*\"", "!(context.input.ancestors like \"npm*\")",
             "!(context.input.ancestor_effects like \"*\")", "context.input.args.tags like \"a\"");
}

TEST(sets_and_records_compare_by_their_contents)
{
    ALL_TRUE("[1, 2, 2] == [2, 1,]", "[[1], [2]].contains([1 + 1])", "[1, 2].containsAll([2])",
             "![1].containsAll([1, 2])", "[1, 2].containsAny([3, 2])", "![1].containsAny([3])",
             "context.input.ancestor_effects.isEmpty()", "{a: 1, \"b c\": 2} == {\"b c\": 2, a: 1}",
             "{a: {b: 1}}[\"a\"].b == 1", "{a: {b: 1}} has a.b", "{\"b c\": 1} has \"b c\"",
             "(if 1 > 2 then {a: true} else {a: false}).a == false");
}

TEST(a_field_is_found_among_many)
{
    cleanup_buffer struct buffer text = {0};
    for (int i = 0; i < 100; i++)
        buffer_printf(&text, "%sf%d: %d", i ? ", " : "{", i, i);
    buffer_add_string(&text, "}.f42 == 42");
    ALL_TRUE(text.data);
}

TEST(the_request_has_its_entities)
{
    ALL_TRUE("principal == Agent::\"default\"", "resource in [Session::\"one\", Session::\"two\"]",
             "principal is Agent in Agent::\"default\"", "!(principal in Agent::\"other\")",
             "true && action == Action::\"mcp:call\"", "true && principal != resource");
}

TEST(datetimes_and_durations_are_milliseconds)
{
    ALL_TRUE(
        "context.system.now == datetime(\"2027-01-01\")",
        "datetime(\"2024-03-01T01:30:00.250+0130\") == datetime(\"2024-02-29T23:00:00.250-0100\")",
        "datetime(\"1969-12-31T23:00:00Z\").toTime() == duration(\"23h\")",
        "datetime(\"1969-12-31T23:00:00Z\").toDate() == datetime(\"1969-12-31\")",
        "datetime(\"2001-01-01\").durationSince(datetime(\"2000-01-01\")).toDays() == 366",
        "context.system.now.offset(duration(\"-1ms\")) < context.system.now",
        "duration(\"1d2h3m4s5ms\").toMilliseconds() == 93784005",
        "duration(\"-90m\").toHours() == -1", "duration(\"61s\").toMinutes() == 1",
        "duration(\"1m\").toSeconds() == 60");
}

TEST(decimals_and_addresses_have_their_methods)
{
    ALL_TRUE("decimal(\"1.5\") == decimal(\"1.5000\")", "decimal(\"-0.0\") == decimal(\"0.0\")",
             "decimal(\"-0.5\").lessThan(decimal(\"0.1\"))",
             "decimal(\"922337203685477.5807\").greaterThan(decimal(\"-922337203685477.5808\"))",
             "decimal(\"1.0\").lessThanOrEqual(decimal(\"1.0\"))",
             "decimal(\"1.0\").greaterThanOrEqual(decimal(\"1.0\"))",
             "ip(\"10.1.2.3\").isInRange(ip(\"10.0.0.0/9\"))",
             "!ip(\"10.128.0.0\").isInRange(ip(\"10.0.0.0/9\"))",
             "!ip(\"::1\").isInRange(ip(\"0.0.0.0/0\"))", "ip(\"::1\").isLoopback()",
             "!ip(\"127.0.0.0/7\").isLoopback()", "ip(\"224.0.0.1\").isMulticast()",
             "ip(\"ff02::1\").isIpv6()", "ip(\"1.2.3.4/32\") == ip(\"1.2.3.4\")",
             "ip(\"1.2.3.4\").isIpv4()");
}

TEST(a_constructor_takes_a_string_from_the_request)
{
    ALL_TRUE("ip(if context.input.tool == \"pay\" then \"::1\" else \"\").isLoopback()");
    check_outcome("ip(context.input.tool).isLoopback()",
                  "context.input.tool is \"pay\", which is not a usable ipaddr");
}

TEST(open_records_are_typed_at_run_time)
{
    ALL_TRUE("context.input.args.amount + 1 > 500", "context.input.args has to.name",
             "context.input.args has half", "!(context.input.args has absent.name)",
             "context.input.args.tags.contains(\"a\")");
    check_outcome("context.input.args.text > 100",
                  "rule policy.dw:2 could not be evaluated: context.input.args.text is \"500\", "
                  "which is not a usable Long");
    check_outcome("context.input.args.half > 100", "context.input.args.half is 500.5");
    check_outcome("context.input.args.absent > 100", "context.input.args.absent is missing");
    check_outcome("context.input.args.amount like \"5*\"", "is 500, which is not a usable String");
    check_outcome("context.input.args has amount.cents", "looks inside a Long");
}

TEST(another_spelling_of_a_value_does_not_slip_past_a_forbid)
{
    check_outcome("context.input.args.text == 500", "not a usable Long");
    check_outcome("500 == context.input.args.text", "context.input.args.text is \"500\"");
    check_outcome("[500].contains(context.input.args.text)", "not a usable Long");
    check_outcome("context.input.args.tags.containsAny([1])", "an item of context.input.args.tags");
    check_outcome("context.input.args.mixed like \"b\"",
                  "an item of context.input.args.mixed is 1");
}

TEST(nothing_is_allowed_by_default_and_forbid_wins)
{
    cleanup_scenario struct scenario s = scenario_start(
        "permit (principal, action in [Action::\"shell:exec\", Action::\"mcp:call\"], resource);\n"
        "@id(\"rm\") @description(\"No rm.\") @ask @owner(\"us\")\n"
        "forbid (principal is Agent, action, resource,)\n"
        "when { context.input has name } when guardrails { context.input.name == \"rm\" }\n"
        "unless { principal == Agent::\"admin\" };");
    CHECK(!scenario_allows(&s, "net:connect", ""));
    CHECK(!s.decision.permitted && !s.decision.rule_count && !*s.decision.reason);

    CHECK(scenario_allows(&s, "mcp:call", ""));
    CHECK_INT(s.decision.rule_count, 1);
    CHECK_STRING(s.decision.rules[0]->id, "policy.dw:1");

    CHECK(!scenario_allows(&s, "shell:exec", "name: \"rm\""));
    CHECK(s.decision.permitted && s.decision.rule_count == 1 && !*s.decision.reason);
    const struct policy_rule *rule = s.decision.rules[0];
    CHECK(rule->forbid && rule->ask && rule->line == 3);
    CHECK_STRING(rule->description, "No rm.");
    s.agent = "admin";
    CHECK(scenario_allows(&s, "shell:exec", "name: \"rm\""));
}

TEST(a_permit_that_fails_to_evaluate_is_skipped)
{
    cleanup_scenario struct scenario s =
        scenario_start("permit (principal, action == Action::\"mcp:call\", resource) when { "
                       "context.input.args.n < 5 };"
                       "permit (principal, action == Action::\"mcp:call\", resource) when { "
                       "context.input.tool == \"ls\" };");
    CHECK(scenario_allows(&s, "mcp:call", "tool: \"ls\""));
    CHECK(!scenario_allows(&s, "mcp:call", "tool: \"rm\""));
    CHECK_INT(s.decision.rule_count, 0);
    CHECK_CONTAINS(s.decision.reason, "context.input.args.n is missing");
}

TEST(a_request_that_does_not_fit_the_schema_is_denied)
{
    cleanup_scenario struct scenario s = scenario_start(
        PERMIT_ALL "forbid (principal, action, resource) when { context.input.effect == \"x\" };");
    struct policy_event request = scenario_request(&s, "shell:exec", "");
    request.input = value_record(NULL, 0);
    CHECK(!scenario_decide(&s, &request));
    CHECK_CONTAINS(s.decision.reason, "context.input.effect is missing");
    request = scenario_request(&s, "shell:exec", "");
    request.action = "shell:fork";
    CHECK(!scenario_decide(&s, &request));
}

TEST(a_rule_names_the_actions_that_it_spells_out)
{
    cleanup_scenario struct scenario s = scenario_start(
        PERMIT_ALL "forbid (principal, action in [Action::\"fs:write\"], resource)\n"
                   "unless temporal { formerly within 1h Action::\"fs:read\"::allowed{} };");
    CHECK_INT(policy_rule_naming(s.policy, "fs:write")->line, 2);
    CHECK_INT(policy_rule_naming(s.policy, "fs:read")->line, 2);
    CHECK(!policy_rule_naming(s.policy, "fs:delete"));
    CHECK(!policy_rule_naming(s.policy, "no:such"));
}

TEST(cedar_macros_expand_as_trees)
{
    cleanup_scenario struct scenario s =
        scenario_start("permit (principal, action == Action::\"net:connect\", resource)\n"
                       "when { between(context.input.port, twice(twice(1 + 1)), top()) };\n"
                       "def cedar twice(?n) { ?n * 2 }; def cedar top() { 9 };\n"
                       "def cedar between(?n, ?low, ?high) { ?low <= ?n && ?n <= ?high };");
    CHECK(!scenario_allows(&s, "net:connect", "port: 7"));
    CHECK(scenario_allows(&s, "net:connect", "port: 8"));
}

TEST(a_call_prefers_the_macro_of_its_own_file)
{
    struct error err;
    struct policy_source sources[] = {
        {"a.dw", SPAN("def cedar mine() { 1 }; def cedar bind() { 3 };"
                      "forbid (principal, action, resource) unless { mine() == 1 };")},
        {"b.dw", SPAN("def cedar mine() { 2 };"
                      "permit (principal, action, resource) when { mine() + bind() == 5 };")},
    };
    cleanup_scenario struct scenario s = {.policy = policy_load(sources, 2, NULL, &err),
                                          .agent = "a"};
    CHECK_OK(s.policy, err);
    s.monitor = monitor_new(s.policy);
    CHECK(scenario_allows(&s, "shell:exec", ""));
    CHECK_STRING(s.decision.rules[0]->file, "b.dw");
}
