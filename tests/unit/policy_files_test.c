/* Which files a policy mentions, and which of its rules apply to them. */
#include "tests/policy/scenario.h"
#include "tests/unit/check.h"

#define READ "Action::\"fs:read\""
#define WRITE "Action::\"fs:write\""
#define FORBID_WRITE "forbid (principal, action == " WRITE ", resource) "
#define FORBID_EXEC "forbid (principal, action == Action::\"shell:exec\", resource) "
#define PATH "context.input.path"

/* An exception has a - before it, and a pattern that only tells paths apart a ?. */
static void check_mentions(const char *policy, const char *action, const char *expected)
{
    cleanup_scenario struct scenario s = scenario_start(policy);
    cleanup_buffer struct buffer found = {0};
    size_t exceptions = 0;
    VEC_EACH (pattern, &policy_file_patterns(s.policy, action)->all) {
        const char *mark = pattern->selects ? "" : exceptions ? "-" : "?";
        exceptions = pattern->selects ? pattern->exceptions : exceptions - (exceptions > 0);
        buffer_printf(&found, "%s%s%s", found.size ? " " : "", mark, pattern->glob);
    }
    CHECK_STRING(buffer_string(&found), expected);
}

TEST(a_rule_mentions_no_more_than_it_needs)
{
    static const char *const cases[][2] = {
        {PERMIT_ALL
         "forbid (principal, action, resource) unless { context.input.caller == \"a\" };",
         ""},
        {FORBID_WRITE ";", "*"},
        {FORBID_WRITE "when { false };", ""},
        {FORBID_WRITE "when { [\"./b\", \"./a*\\\\\"].contains(" PATH ") };", "./a\\*\\\\ ./b"},
        {FORBID_WRITE "when { " PATH " like \"./*\" } unless { " PATH " like \"./b/*\" };",
         "./* -./b/* ?./b/*"},
        {FORBID_WRITE "when { " PATH " like \"./*\" && " PATH " like \"~/*\" };", ""},
        {FORBID_WRITE "when { " PATH " == \"./a\" || context.input.caller == \"a\" };", "* ?./a"},
        {"forbid (principal, action, resource) when { if action == " WRITE " then " PATH
         " == \"./a\" else false };",
         "./a"},
        {FORBID_EXEC "when temporal { count_within(1m, Action::\"*\"::allowed{}) > 9 };", ""},
        {FORBID_EXEC "unless temporal { unchanged_since_passing(1m, \"make\") };",
         "./* -*/.git/* ?*/.git/*"},
        {FORBID_WRITE "when { " PATH " like \"./s/*\" } when temporal { formerly within 1m " WRITE
                      "::allowed{ input.path: " PATH " } };",
         "./s/*"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        check_mentions(cases[i][0], "fs:write", cases[i][1]);
        check_mentions(cases[i][0], "fs:read", "");
    }
}

TEST(a_file_needs_no_permit_and_a_catch_all_leaves_it_alone)
{
    cleanup_scenario struct scenario s = scenario_start(
        "forbid (principal, action, resource) unless temporal { formerly within 1h " WRITE
        "::denied{} };" FORBID_WRITE "when { " PATH " == \"./a\" };" FORBID_WRITE "when { " PATH
        " == \"./big\" && 9223372036854775807 + 1 > 0 };");
    CHECK(scenario_allows(&s, "fs:write", "path: \"./b\""));
    CHECK_INT(s.decision.rule_count, 0);
    CHECK(!scenario_allows(&s, "fs:write", "path: \"./a\""));
    CHECK(!scenario_allows(&s, "fs:write", "path: \"./big\""));
    CHECK_CONTAINS(s.decision.reason, "could not be evaluated");
}

TEST(a_long_list_of_paths_stays_exact)
{
    cleanup_buffer struct buffer text = {0};
    buffer_add_string(&text, FORBID_WRITE "when { " PATH " like \"./*\" && [\"./0\"");
    for (int i = 1; i < 20000; i++)
        buffer_printf(&text, ", \"./%d\"", i);
    buffer_add_string(&text, "].contains(" PATH ") };");
    cleanup_scenario struct scenario s = scenario_start(text.data);
    const struct file_patterns *patterns = policy_file_patterns(s.policy, "fs:write");
    CHECK(file_patterns_select(patterns, "./19999"));
    CHECK(!file_patterns_select(patterns, "./20000"));
}

TEST(a_build_of_many_files_leaves_the_gate_open_and_its_state_small)
{
    cleanup_scenario struct scenario s = scenario_start(
        PERMIT_ALL FORBID_EXEC "when { context.input.program == \"git\" }"
                               "unless temporal { unchanged_since_passing(15m, \"make\") };");
    struct policy_event tests = scenario_begin(&s, "shell:exec", "command: \"make\", cwd: \".\"");
    struct policy_event write =
        scenario_request(&s, "fs:write",
                         arena_printf(&s.arena, "path: \"./a.o\", ancestor_ids: [\"%lld\", \"0\"]",
                                      (long long)tests.request));
    for (int i = 0; i < 20000; i++)
        CHECK(scenario_decide(&s, &write));
    scenario_end(&s, tests, "status: 0, ok: true");
    CHECK(scenario_restart(&s) < 4096);
    CHECK(scenario_allows(&s, "shell:exec", "program: \"git\""));
    CHECK(scenario_decide(&s, &write));
    CHECK(!scenario_allows(&s, "shell:exec", "program: \"git\""));
}

static const char *const paths[] = {"./a",   "./a/b", "./a/c.o", "./b",
                                    "./b/a", "~/a",   "/c.o",    "./*"};
static const char *const globs[] = {"./*", "./a*", "./a/*", "*.o", "*/a",
                                    "*",   "~/*",  "./\\*", "./b"};
static const char *const kinds[] = {"allowed", "allowed", "request", "response", "denied"};

#define ONE_OF(choices) ((choices)[check_random(seed, COUNT_OF(choices))])

static void add_pattern(struct buffer *out, uint64_t *seed, const char *kind)
{
    buffer_printf(out, "%s::%s{", check_random(seed, 2) ? READ : WRITE, kind);
    uint64_t choice = check_random(seed, 8);
    if (choice < 5)
        buffer_printf(out, "input.path: like \"%s\"", ONE_OF(globs));
    else if (choice < 7)
        buffer_printf(out, "input.path: \"%s\"", ONE_OF(paths));
    else
        buffer_add_string(out, "input.path: " PATH);
    buffer_add_string(out, check_random(seed, 4) ? "}" : ", input.caller: \"a\"}");
}

/* A condition on one event. `positive` keeps it false at events of other kinds. */
static void add_event(struct buffer *out, uint64_t *seed, const char *kind, int depth,
                      bool positive)
{
    uint64_t choice = depth ? check_random(seed, positive ? 3 : 5) : 0;
    buffer_add_string(out, choice >= 3 ? "!(" : "(");
    if (!choice)
        add_pattern(out, seed, check_random(seed, 6) ? kind : ONE_OF(kinds));
    else
        add_event(out, seed, kind, depth - 1, positive);
    if (choice && choice != 3) {
        buffer_add_string(out, " && ");
        add_event(out, seed, kind, depth - 1, false);
    }
    buffer_add_string(out, ")");
}

static void add_block(struct buffer *out, uint64_t *seed)
{
    static const char *const forms[][2] = {{"formerly within 1h ", ""},
                                           {"count_within(1h, ", ") >= 2"},
                                           {"!", " since within 1h "},
                                           {"", ""}};
    size_t form = check_random(seed, COUNT_OF(forms));
    buffer_printf(out, "temporal { %s", forms[form][0]);
    add_event(out, seed, form == 3 ? "request" : ONE_OF(kinds), 3, form != 3);
    buffer_add_string(out, forms[form][1]);
    if (form == 2)
        add_event(out, seed, ONE_OF(kinds), 2, true);
    buffer_add_string(out, " }");
}

static void add_condition(struct buffer *out, uint64_t *seed, int depth)
{
    static const char *const joints[][4] = {
        {"(", " && ", ")"}, {"(", " || ", ")"}, {"!(", ")"}, {"(if ", " then ", " else ", ")"}};
    uint64_t choice = check_random(seed, depth ? 13 : 7);
    if (choice < 2)
        buffer_printf(out, PATH " like \"%s\"", ONE_OF(globs));
    else if (choice == 2)
        buffer_printf(out, "\"%s\" %s " PATH, ONE_OF(paths), check_random(seed, 2) ? "==" : "!=");
    else if (choice == 3)
        buffer_printf(out, "[\"%s\", \"./b\"].contains(" PATH ")", ONE_OF(paths));
    else if (choice == 4)
        buffer_add_string(out, "context.input.caller == \"a\"");
    else if (choice < 7)
        add_block(out, seed);
    for (size_t i = 0; choice >= 7 && i < 4 && joints[(choice - 7) % 4][i]; i++) {
        if (i)
            add_condition(out, seed, depth - 1);
        buffer_add_string(out, joints[(choice - 7) % 4][i]);
    }
}

static bool play(struct scenario *s, const char *action, const char *input)
{
    struct policy_event request = scenario_request(s, action, input);
    bool allowed = scenario_decide(s, &request);
    if (allowed)
        scenario_end(s, request, "ok: true");
    return allowed;
}

TEST(leaving_out_what_is_not_mentioned_changes_no_verdict)
{
    uint64_t state = 8, *seed = &state;
    size_t left_out = 0, refused = 0;
    for (int round = 0; round < 1500; round++) {
        cleanup_buffer struct buffer text = {0};
        buffer_add_string(&text, FORBID_WRITE "when { ");
        add_condition(&text, seed, 2);
        buffer_add_string(&text, " };");
        cleanup_scenario struct scenario all = scenario_start(text.data);
        cleanup_scenario struct scenario some = scenario_start(text.data);
        for (int turn = 0; turn < 30; turn++) {
            const char *action = check_random(seed, 3) ? "fs:write" : "fs:read";
            const char *path = ONE_OF(paths);
            const char *input = arena_printf(&all.arena, "path: \"%s\", caller: \"%s\"", path,
                                             check_random(seed, 2) ? "a" : "b");
            bool mentioned = file_patterns_select(policy_file_patterns(all.policy, action), path);
            bool allowed = play(&all, action, input);
            if (allowed != (!mentioned || play(&some, action, input)))
                FAIL("round %d, turn %d: %s of %s under %s", round, turn, action, path, text.data);
            left_out += !mentioned;
            refused += !allowed;
        }
    }
    CHECK(left_out > 10000 && refused > 5000);
}
