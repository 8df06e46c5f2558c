#include "common/text/text.h"
#include "tests/policy/scenario.h"
#include "tests/unit/check.h"

#define RULE PERMIT_ALL "forbid (principal, action, resource) "
#define READS(window, variable, field)                            \
    "when temporal { count_distinct_within(" variable ", " window \
    ", Action::\"fs:read\"::allowed{"                             \
    "input.path: " variable ", input.tree: context.input." field "}) >= 2 };"

static const char two_reads[] = RULE READS("1h", "p", "tree");

static struct scenario after_two_reads(struct buffer *state)
{
    struct scenario s = scenario_start(two_reads);
    scenario_begin(&s, "fs:read", "path: \"a\"");
    scenario_begin(&s, "fs:read", "path: \"b\"");
    monitor_save(s.monitor, 0, state);
    return s;
}

static bool same_key(const char *a, const char *b)
{
    cleanup_scenario struct scenario first = scenario_start(a);
    cleanup_scenario struct scenario second = scenario_start(b);
    return span_equal(monitor_formula_key(first.monitor, 0),
                      monitor_formula_key(second.monitor, 0));
}

TEST(a_key_follows_what_a_formula_means)
{
    CHECK(same_key(two_reads, RULE "when { 1 < 2 } // note\n" READS("60m", "path", "tree")));
    CHECK(!same_key(two_reads, RULE READS("2h", "p", "tree")));
    CHECK(!same_key(two_reads, RULE READS("1h", "p", "caller")));
}

TEST(rules_share_equal_formulas)
{
    cleanup_scenario struct scenario s = scenario_start(
        RULE READS("1h", "p", "tree") RULE READS("2h", "p", "tree") RULE READS("1h", "q", "tree"));
    CHECK_INT(monitor_formula_count(s.monitor), 2);
}

TEST(state_moves_to_another_policy_with_the_same_formula)
{
    struct error err;
    cleanup_buffer struct buffer state = {0};
    cleanup_scenario struct scenario old = after_two_reads(&state);
    cleanup_scenario struct scenario edited =
        scenario_start(RULE READS("2h", "p", "tree") RULE READS("1h", "p", "tree"));
    CHECK(!monitor_restore(edited.monitor, 0, buffer_span(&state), &err));
    CHECK_OK(monitor_restore(edited.monitor, 1, buffer_span(&state), &err), err);
    edited.position = old.position;
    CHECK(!scenario_allows(&edited, "net:connect", ""));
    CHECK_INT(edited.decision.rule_count, 1);
    CHECK_INT(edited.decision.rules[0]->line, 3);
}

TEST(truncated_state_fails_and_leaves_the_formula_empty)
{
    struct error err;
    cleanup_buffer struct buffer state = {0};
    cleanup_scenario struct scenario saved = after_two_reads(&state);
    CHECK(!scenario_allows(&saved, "net:connect", ""));
    for (size_t size = 0; size < state.size; size++) {
        cleanup_scenario struct scenario s = scenario_start(two_reads);
        CHECK(!monitor_restore(s.monitor, 0, (struct span){state.data, size}, &err));
        CHECK(scenario_allows(&s, "net:connect", ""));
    }
}

TEST(a_request_older_than_the_checkpoint_is_denied)
{
    cleanup_scenario struct scenario s = scenario_start(two_reads);
    scenario_begin(&s, "shell:exec", "");
    scenario_restart(&s);
    s.position = 0;
    CHECK(!scenario_allows(&s, "shell:exec", ""));
    CHECK_CONTAINS(s.decision.reason, "its checkpoint is later than the request");
}
