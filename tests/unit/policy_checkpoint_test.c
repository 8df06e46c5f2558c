#include "common/text.h"
#include "policy-lang/temporal/blake2s.h"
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
    CHECK(!scenario_allows(&edited, "fs:read", ""));
    CHECK_INT(edited.decision.rule_count, 1);
    CHECK_INT(edited.decision.rules[0]->line, 3);
}

TEST(truncated_state_fails_and_leaves_the_formula_empty)
{
    struct error err;
    cleanup_buffer struct buffer state = {0};
    cleanup_scenario struct scenario saved = after_two_reads(&state);
    CHECK(!scenario_allows(&saved, "fs:read", ""));
    for (size_t size = 0; size < state.size; size++) {
        cleanup_scenario struct scenario s = scenario_start(two_reads);
        CHECK(!monitor_restore(s.monitor, 0, (struct span){state.data, size}, &err));
        CHECK(scenario_allows(&s, "fs:read", ""));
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

static void check_digest(struct span input, const char *expected)
{
    uint8_t digest[BLAKE2S_BYTES];
    blake2s(input, digest);
    cleanup_buffer struct buffer hex = {0};
    text_add_hex(&hex, digest, sizeof digest);
    CHECK_STRING(hex.data, expected);
}

/* The expected values are those of Python's hashlib. */
TEST(digests_are_blake2s)
{
    static const char zeroes[129];
    check_digest(SPAN("abc"), "508c5e8c327c14e2e1a72ba34eeb452f37458b209ed63a294d999b4c86675982");
    check_digest((struct span){zeroes, 0},
                 "69217a3079908094e11121d042354a7c1f55b6482ca1a51e1b250dfd1ed0eef9");
    check_digest((struct span){zeroes, 64},
                 "ae09db7cd54f42b490ef09b6bc541af688e4959bb8c53f359a6f56e38ab454a3");
    check_digest((struct span){zeroes, 129},
                 "7ca3700762f3e0db5d2f32e782efa249295ad56fce3cc1eac8170efc713b7fbf");
}
