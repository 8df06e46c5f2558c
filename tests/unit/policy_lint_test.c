/* The linter's logic against trying every request of a small world. */
#include "policy-lang/lint/lint.h"
#include "tests/policy/scenario.h"
#include "tests/unit/check.h"

static const char *const hosts[] = {"a.test", "b.a.test", "b.test", "c"};
static const char *const ref_sets[] = {"[]", "[\"x\"]", "[\"y\"]", "[\"x\", \"y\"]"};

enum {
    PORTS = 4
};

static void add_test(struct buffer *out, uint64_t *seed)
{
    static const char *const tests[] = {"$host == \"a.test\"",
                                        "$host != \"b.test\"",
                                        "[\"a.test\", \"c\"].contains($host)",
                                        "$host like \"*.test\"",
                                        "$host like \"*.a.test\"",
                                        "$host like \"b*\"",
                                        "$port == 2",
                                        "$port < 2",
                                        "3 <= $port",
                                        "$port > 1",
                                        "$port != 3",
                                        "$refs.contains(\"x\")",
                                        "$refs.containsAny([\"x\", \"y\"])",
                                        "$refs.containsAll([\"x\", \"y\"])",
                                        "$refs like \"x*\"",
                                        "$refs.isEmpty()"};
    const char *test = tests[check_random(seed, COUNT_OF(tests))], *field = strchr(test, '$');
    buffer_printf(out, "%.*scontext.input.%s", (int)(field - test), test, field + 1);
}

static void add_condition(struct buffer *out, uint64_t *seed, int depth)
{
    static const char *const forms[] = {"#", "!(?)", "(? && ?)", "(? || ?)",
                                        "(if ? then ? else ?)"};
    for (const char *c = forms[depth ? check_random(seed, COUNT_OF(forms)) : 0]; *c; c++) {
        if (*c == '#')
            add_test(out, seed);
        else if (*c == '?')
            add_condition(out, seed, depth - 1);
        else
            buffer_add_char(out, *c);
    }
}

#define SCOPE "(principal, action == Action::\"http:request\", resource)"
#define AFTER_ANYTHING "when temporal { formerly within 1h Action::\"*\"::allowed{} };"

static bool allows_some_request(const char *policy)
{
    cleanup_scenario struct scenario world = scenario_start(policy);
    bool allows = false;
    for (size_t host = 0; host < COUNT_OF(hosts); host++)
        for (size_t refs = 0; refs < COUNT_OF(ref_sets); refs++)
            for (int port = 1; port <= PORTS; port++)
                allows |=
                    scenario_allows(&world, "http:request",
                                    arena_printf(&world.arena, "host: \"%s\", port: %d, refs: %s",
                                                 hosts[host], port, ref_sets[refs]));
    return allows;
}

static bool is_moot(const char *policy)
{
    cleanup_scenario struct scenario world = scenario_start(policy);
    struct findings findings = policy_lint(world.policy, NULL, &world.arena);
    VEC_EACH (finding, &findings)
        if (string_equal(finding->kind, "moot-permit"))
            return true;
    return false;
}

/* Comparing each with each would use up the linter's work. */
TEST(a_moot_permit_is_found_among_thousands)
{
    cleanup_buffer struct buffer policy = {0};
    for (int i = 0; i <= 5000; i++)
        buffer_printf(&policy,
                      "permit " SCOPE " when { context.input.host == \"h%d\" };"
                      "permit " SCOPE " when { context.input.host == \"h%d\" } " AFTER_ANYTHING,
                      i, 10000 - i);
    CHECK(is_moot(policy.data));
}

TEST(thousands_of_permits_that_test_other_fields_are_all_checked)
{
    static const char *const tests[] = {"path == \"/p%d\"", "path like \"/p%d/*\"",
                                        "host like \"*.g%d\""};
    cleanup_buffer struct buffer policy = {0};
    for (int i = 0; i < 3000; i++) {
        const char *test = tests[i % COUNT_OF(tests)], *number = strchr(test, '%');
        buffer_printf(&policy,
                      "permit " SCOPE " when { context.input.host == \"h%d\" };"
                      "permit " SCOPE " when { context.input.%.*s%d%s } " AFTER_ANYTHING,
                      i, (int)(number - test), test, i, number + 2);
    }
    buffer_add_string(&policy,
                      "permit " SCOPE " when { context.input.host == \"h7\" } " AFTER_ANYTHING);
    CHECK(is_moot(policy.data));
}

TEST(a_permit_is_called_moot_only_if_it_adds_no_request)
{
    uint64_t seed = 1;
    int moot = 0;
    for (int round = 0; round < 1000; round++) {
        cleanup_buffer struct buffer plain = {0};
        cleanup_buffer struct buffer gated = {0};
        cleanup_arena struct arena arena = {0};
        add_condition(&plain, &seed, 2);
        add_condition(&gated, &seed, 2);
        if (!is_moot(arena_printf(&arena,
                                  "permit " SCOPE " when { %s }; permit " SCOPE
                                  " when { %s } " AFTER_ANYTHING,
                                  plain.data, gated.data)))
            continue;
        moot++;
        if (allows_some_request(arena_printf(&arena, "permit " SCOPE " when { %s } unless { %s };",
                                             gated.data, plain.data)))
            FAIL("%s does not cover %s", plain.data, gated.data);
    }
    CHECK(moot > 50);
}
