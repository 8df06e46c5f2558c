/* What a policy says that it can permit, and which fields it says that it reads. */
#include "tests/policy/scenario.h"
#include "tests/unit/check.h"

#define HTTP "Action::\"http:request\""
#define FORBID_HTTP "forbid (principal, action == " HTTP ", resource) "
#define FORBID_COMMANDS "forbid (principal, action == Action::\"shell:exec\", resource) "
#define FORMERLY(pattern) "when temporal { formerly within 1h " pattern " };"

static bool may_permit(const char *policy, const char *action)
{
    cleanup_scenario struct scenario s = scenario_start(policy);
    return policy_may_permit(s.policy, action);
}

static void check_reads(const char *policy, const char *field, bool expected)
{
    cleanup_scenario struct scenario s = scenario_start(policy);
    if (policy_reads_input(s.policy, "http:request", field) != expected)
        FAIL("%s %s: %s", expected ? "missed" : "imagined", field, policy);
}

TEST(only_a_permit_that_can_apply_counts)
{
    static const char by_port[] =
        "permit (principal, action, resource) when { context.input has port };";
    CHECK(may_permit(PERMIT_ALL, "net:connect"));
    CHECK(may_permit(by_port, "http:request") && !may_permit(by_port, "shell:exec"));
    CHECK(!may_permit(FORBID_HTTP ";", "http:request"));
    CHECK(!may_permit("permit (principal, action, resource) when { false };", "http:request"));
    CHECK(!may_permit(PERMIT_ALL, "no:such"));
}

TEST(every_way_of_reading_a_field_is_found)
{
    static const char *const policies[] = {
        FORBID_HTTP "when { context.input.body_bytes > 5 };",
        FORBID_HTTP "when { context[\"input\"][\"body_bytes\"] > 5 };",
        FORBID_HTTP "when { context.input has body_bytes };",
        FORBID_HTTP "when { context has input.body_bytes };",
        FORBID_HTTP "when { {a: context.input}.a.body_bytes > 5 };",
        FORBID_HTTP "when { (if true then context else context).input.body_bytes > 5 };",
        "def cedar big(?in) { ?in.body_bytes > 5 };" FORBID_HTTP "when { big(context.input) };",
        FORBID_HTTP FORMERLY(HTTP "::response{ output.bytes_sent: context.input.body_bytes }"),
        FORBID_COMMANDS FORMERLY(HTTP "::denied{ input.body_bytes: 0 }"),
        FORBID_COMMANDS "when temporal { sum_within(n, 1h, " HTTP
                        "::allowed{ input.body_bytes: n }) > 5 };",
    };
    for (size_t i = 0; i < COUNT_OF(policies); i++)
        check_reads(policies[i], "body_bytes", true);
    check_reads(FORBID_COMMANDS FORMERLY(HTTP "::allowed{ input.detected: [context.input.cwd] }"),
                "detected", true);
}

TEST(other_fields_and_other_actions_do_not_count)
{
    check_reads(PERMIT_ALL, "detected", false);
    check_reads(FORBID_HTTP "when { context.input has host && context.input.port > 5 };",
                "detected", false);
    check_reads(FORBID_HTTP "when { context.system.now > datetime(\"2027-01-01\") };", "detected",
                false);
    check_reads(FORBID_HTTP "unless temporal { passed_within(15m, \"make test\") };", "detected",
                false);
    check_reads(FORBID_COMMANDS "when { context.input.caller == \"sh\" };", "caller", false);
    check_reads(FORBID_HTTP FORMERLY("Action::\"net:connect\"::allowed{ input.port: 22 }"), "port",
                false);
}

static void check_looks_back(const char *policy, const char *input, bool expected)
{
    cleanup_scenario struct scenario s = scenario_start(policy);
    struct policy_event request = scenario_request(&s, "http:request", input);
    scenario_stamp(&s, &request, EVENT_REQUEST);
    if (policy_looks_back(s.policy, &request, &s.arena) != expected)
        FAIL("%s a look back for {%s}: %s", expected ? "missed" : "imagined", input, policy);
}

#define PASSED "temporal { passed_within(15m, \"make test\") }"
#define IS_POST "context.input.method == \"POST\""

TEST(a_request_looks_back_only_if_it_reaches_a_temporal_condition)
{
    EACH_STRING (policy, PERMIT_ALL FORBID_HTTP "when { " IS_POST " } unless " PASSED ";",
                 "permit (principal, action, resource) when { context.input has scheme && " IS_POST
                 " } when " PASSED ";",
                 FORBID_HTTP "when { context.input.port == 1 } when " PASSED ";" FORBID_HTTP
                             "unless { context.input.method == \"GET\" } unless " PASSED ";") {
        check_looks_back(policy, "method: \"POST\"", true);
        check_looks_back(policy, "method: \"GET\"", false);
    }
    check_looks_back(PERMIT_ALL, "method: \"POST\"", false);
    check_looks_back(FORBID_COMMANDS "unless " PASSED ";", "method: \"POST\"", false);
    check_looks_back(FORBID_HTTP "when { context.system.now > datetime(\"2020-01-01\") };",
                     "method: \"POST\"", false);
}

TEST(a_rule_that_fails_on_the_way_to_its_temporal_condition_counts_as_looking_back)
{
    static const char overflows[] =
        FORBID_HTTP "when { context.input.port * 9223372036854775807 < 0 } unless " PASSED ";";
    check_looks_back(overflows, "port: 1", false);
    check_looks_back(overflows, "port: 2", true);
}
