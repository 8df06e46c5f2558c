/* Policies that must not load, and what their authors are told. */
#include "tests/policy/scenario.h"
#include "tests/unit/check.h"

#define RULE "forbid (principal, action, resource) "
#define WHEN(condition) RULE "when { " condition " };"
#define HTTP(condition) \
    "forbid (principal, action == Action::\"http:request\", resource) when { " condition " };"
#define TEMPORAL(condition) RULE "when temporal { " condition " };"
#define EXEC "Action::\"shell:exec\"::response"
#define ONCE(patterns) "formerly within 1h " EXEC "{" patterns "}"

static struct error refusal_of(struct span text)
{
    struct error err;
    if (load_text(text, &err))
        FAIL("this loaded: %.200s", text.data);
    return err;
}

static void refused(const char *text, const char *part)
{
    struct error err = refusal_of(span_of(text));
    CHECK_CONTAINS(err.message, part);
}

static void loads(const char *text)
{
    struct error err;
    struct policy *policy = load_text(span_of(text), &err);
    CHECK_OK(policy, err);
    policy_free(policy);
}

TEST(an_error_shows_its_place_its_line_and_a_fix)
{
    struct error err = refusal_of(SPAN("\xEF\xBB\xBF// é\r\n" RULE "\r\n"
                                       "\twhen { \"é\" == context.input.efect };\r\n"));
    CHECK_STRING(err.message, "policy.dw:3:30: `context.input` has no field `efect`\n"
                              "     when { \"é\" == context.input.efect };\n"
                              "                                 ^~~~~\n"
                              "did you mean `effect`?");
}

TEST(an_error_inside_a_macro_shows_the_call_too)
{
    struct error err = refusal_of(SPAN("def cedar bad() { 1 + \"a\" > 0 };\n" WHEN("bad()")));
    CHECK_CONTAINS(err.message, "policy.dw:1:23: expected a Long");
    CHECK_CONTAINS(err.message, "in the macro `bad`, called at policy.dw:2:45\n");
    refused(TEMPORAL("passed_within(\"make test\", 15m)"), "policy.dw:1:68: expected a window");
}

TEST(marks_comments_and_empty_files_load)
{
    loads("");
    loads("\xEF\xBB\xBF// nothing\r\n" RULE ";\r\n// no final newline");
    loads(WHEN("false"));
}

TEST(the_wrong_encoding_is_named)
{
    struct error err = refusal_of(SPAN("\xFF\xFEp\0e\0"));
    CHECK_CONTAINS(err.message, "the file is UTF-16");
    err = refusal_of(SPAN("p\0e\0r\0"));
    CHECK_CONTAINS(err.message, "the file is UTF-16");
    err = refusal_of(SPAN(RULE ";\0" RULE));
    CHECK_CONTAINS(err.message, "1:39: this byte is not UTF-8");
    refused("// caf\xE9", "save the file as UTF-8");
    refused(WHEN("“a” == \"a\""), "curly quote");
    refused(RULE "\xC2\xA0;", "invisible space");
}

TEST(habits_from_other_languages_get_their_fix)
{
    refused(WHEN("context.input.effect = \"a\""), "write `==`");
    refused(WHEN("context.input.effect == 'a'"), "double quotes");
    refused(WHEN("true and true"), "did you mean `&&`?");
    refused(WHEN("true | true"), "did you mean `||`?");
    refused(WHEN("not true"), "did you mean `!`?");
    refused(WHEN("1 < 2 < 3"), "cannot be chained");
    refused(WHEN("1.5 > 1"), "numbers are whole");
    refused(WHEN("\"a\" in [\"a\"]"), "write `[\"a\"].contains(\"a\")`");
    refused(WHEN("context.input.effect.startsWith(\"a\")"), "like \"prefix*\"");
    refused(WHEN("context.input.effect.contains(\"a\")"), "like \"*part*\"");
    refused(WHEN("\"\\d\" == \"\""), "unknown escape");
    refused("# comment", "comments start with //");
    refused("deny (principal, action, resource);", "did you mean `forbid`?");
}

TEST(a_broken_rule_says_what_it_lacks)
{
    refused(RULE "\n" RULE ";", "1:36: expected `;`");
    refused(RULE "; when { true };", "remove the `;` before it");
    refused(RULE "wen { true };", "did you mean `when`?");
    refused(RULE "when { true", "the file ends");
    refused(RULE "when { \"a };", "this string has no end");
    refused("permit (principal, action);", "expected `resource`");
    refused("permit (principal, action == \"shell:exec\", resource);", "a scope cannot say this");
    refused("permit (principal == ?who, action, resource);", "only in the body of a macro");
    refused(WHEN("9223372036854775808 > 0"), "does not fit");
    refused(WHEN("{a: 1, a: 2} has a"), "twice");
}

TEST(annotations_are_checked)
{
    refused("@id(\"a\") " RULE ";\n@id(\"a\") " RULE ";",
            "policy.dw:2:1: the rule at policy.dw:1 already has this id");
    refused("@id(\"a\") @id(\"b\") " RULE ";", "has @id twice");
    refused("@id " RULE ";", "needs some text");
    refused("@id(\"a\\nb\") " RULE ";", "on one line");
    refused("@ask permit (principal, action, resource);", "no meaning on a permit");
}

TEST(misspelt_names_get_a_suggestion)
{
    refused(WHEN("action == Action::\"shell:exce\""), "did you mean `shell:exec`?");
    refused(WHEN("action == Action::\"run\""), "the actions are: shell:exec, http:request");
    refused(WHEN("principal is Agnet"), "did you mean `Agent`?");
    refused(WHEN("contxt.input.effect == \"\""), "did you mean `context`?");
    refused(WHEN("context.effect == \"\""), "did you mean `input.effect`?");
    refused(WHEN("context.input.ancestors.contain(\"a\")"), "did you mean `contains`?");
    refused(HTTP("context.input has hots"), "did you mean `host`?");
    refused(TEMPORAL("formerly within 1h Action::\"shell:exec\"::alowed{}"), "mean `allowed`?");
    refused(TEMPORAL(ONCE("input.comand: \"\"")), "did you mean `command`?");
    refused(TEMPORAL(ONCE("status: 0")), "did you mean `output.status`?");
    refused(TEMPORAL("pased_within(1h, \"\")"), "did you mean `passed_within`?");
    refused(TEMPORAL("formely within 1h " EXEC "{}"), "did you mean `formerly`?");
}

TEST(a_field_of_some_actions_needs_a_scope_or_a_guard)
{
    refused(WHEN("context.input.host == \"a\""),
            "narrow its scope to `action in [Action::\"http:request\", Action::\"net:connect\"]`, "
            "or first test `context.input has host`");
    refused(TEMPORAL(ONCE("input.cwd: context.input.cwd")), "`action == Action::\"shell:exec\"`");
    loads(WHEN("context.input has host && context.input.host == \"a\""));
    loads(WHEN("!(context.input has host) || context.input.host == \"a\""));
    loads(WHEN("if action == Action::\"net:connect\" then context.input.port > 1 else false"));
    loads(RULE "unless { action != Action::\"shell:exec\" } "
               "when temporal { " ONCE("input.cwd: context.input.cwd") " };");
}

TEST(types_must_agree)
{
    refused(HTTP("context.input.port == \"443\""), "written without quotes");
    refused(HTTP("context.input.host > \"a\""), "expected a Long, a datetime or a duration");
    refused(HTTP("context.input.port like \"4*\""), "expected a String or a Set<String>");
    refused(HTTP("context.input.refs.contains(1)"), "expected a String");
    refused(HTTP("context.input.host"), "expected a Bool");
    refused(WHEN("principal == \"bob\""), "written with its type");
    refused(WHEN("[1, \"a\"].isEmpty()"), "expected a Long");
    refused(WHEN("[1].contains()"), "takes one argument");
    refused(WHEN("context.system.now > \"2027\""), "datetime(");
    refused(WHEN("{a: 1} == {b: 1}"), "expected a Record");
    refused(WHEN("action in [\"shell:exec\"]"), "written with its type");
    refused(WHEN("context.input has args.amount"), "for shell:exec this is a Set<String>");
    refused(WHEN("principal is Session"), "can never apply");
    refused(TEMPORAL(ONCE("output.status: \"0\"")), "expected a Long");
    refused(TEMPORAL(ONCE("output.status: context.input.tree")), "expected a Long");
    refused(TEMPORAL(ONCE("input.args: \"-f\"")), "contains ITEM");
    refused(TEMPORAL(ONCE("input.cwd: contains \"a\"")), "needs a set");
    refused(TEMPORAL(ONCE("output.status: like \"1*\"")), "needs a String");
    refused(TEMPORAL("exists (x: Long). " ONCE("input.cwd: x")), "expected a String");
}

TEST(malformed_extension_values_are_refused_at_load)
{
    static const char *const values[] = {
        "datetime(\"2027-02-29\")",
        "datetime(\"2027-00-01\")",
        "datetime(\"2027-01-01T24:00:00Z\")",
        "datetime(\"2027-01-01T00:00:00\")",
        "duration(\"1m1h\")",
        "duration(\"\")",
        "duration(\"1\")",
        "duration(\"9223372036854775808ms\")",
        "decimal(\"1\")",
        "decimal(\"1.23456\")",
        "decimal(\"922337203685477.5808\")",
        "ip(\"1.2.3\")",
        "ip(\"1.2.3.4/33\")",
        "ip(\"1.2.3.4/08\")",
        "ip(\"::ffff:1.2.3.4\")",
        "ip(1)",
    };
    cleanup_arena struct arena arena = {0};
    for (size_t i = 0; i < COUNT_OF(values); i++)
        refused(arena_printf(&arena, WHEN("[%s].isEmpty()"), values[i]), "write it like");
}

TEST(what_is_not_supported_is_refused_by_name)
{
    refused(WHEN("Strings::Matches(\"a\").matched"), "information providers are not supported");
    refused(WHEN("principal.hasTag(\"a\")"), "expected an entity with tags");
    refused("permit (principal == ?principal, action, resource);", "Weir links no templates");
    refused(TEMPORAL("count_within(1h, " EXEC "{}) + 1 > 2"), "no arithmetic");
}

TEST(temporal_syntax_errors_get_their_fix)
{
    refused(TEMPORAL(ONCE("") " || " ONCE("")), "temporal { A } || temporal { B }");
    refused(TEMPORAL("formerly " EXEC "{}"), "expected `within`");
    refused(TEMPORAL("formerly within 5min " EXEC "{}"), "s, m, h or d");
    refused(TEMPORAL("formerly within 1h30m " EXEC "{}"), "one unit of time");
    refused(TEMPORAL(ONCE("input.tree: input.tree")), "context.input.NAME");
    refused(TEMPORAL("formerly within 1h Agent::\"a\"::allowed{}"), "starts with an action");
    refused(TEMPORAL("formerly within 1h !" EXEC "{}"), "needs parentheses");
    refused(TEMPORAL("formerly within 1h " EXEC), "`{}` for any");
    refused(TEMPORAL("formerly within 1h Action::\"shell:exec\"{}"), "a kind of event");
    refused(TEMPORAL(ONCE("input.cwd == \".\"")), "expected `:`");
    refused(TEMPORAL("count_within(1h, " EXEC "{})"), "a number, not a condition");
    refused(WHEN(ONCE("")), "belongs in a temporal block");
    refused(WHEN("passed_within(15m, \"make test\")"), "when temporal");
}

TEST(dogwoods_static_rules_hold)
{
    static const char early[] = "is used before anything gives it values";
    refused(TEMPORAL("exists (n: Long). n > 1 && " ONCE("output.status: n")), early);
    refused(TEMPORAL("exists (n: Long). !!" ONCE("output.status: n")), early);
    refused(TEMPORAL("exists (n: Long). " EXEC "{output.status: n} since within 1h " EXEC "{}"),
            early);
    refused(TEMPORAL("exists (n: Long). count_within(1h, " EXEC "{output.status: n}) > 1"), early);
    refused(TEMPORAL("exists (n: Long). " ONCE("")), "nothing gives `n` its values");
    refused(TEMPORAL(ONCE("output.status: n")), "unknown variable `n`");
    refused(TEMPORAL("exists (n: Long). tp(n)"), "Timepoint");
    refused(TEMPORAL("exists (n: Int). tp(n)"), "cannot have the type `Int`");
    refused(TEMPORAL("exists (n: Long). " ONCE("output.status: n") " && (sum n for (t: Timepoint). "
                                                                   "where tp(t)) > 1"),
            "one of its own variables");
    refused(TEMPORAL("(count for (t: Timepoint), (t: Timepoint). where tp(t)) > 1"),
            "listed twice");
    refused(TEMPORAL("context.input.tree == \"\" && " ONCE("")), "does not depend on any event");
    refused(TEMPORAL(ONCE("output.status: count_within(1h, " EXEC "{})")), "can only be compared");
    refused(TEMPORAL(ONCE("input: _")), "group of fields");
    refused(TEMPORAL("Action::\"shell:exec\"::allowed{output.ok: true}"), "only a `response`");
    refused(TEMPORAL("formerly within 31d " EXEC "{}"), "at most 30d");
    refused(TEMPORAL("formerly within 999999999999999999d " EXEC "{}"), "at most 30d");
    loads(TEMPORAL("formerly within 30d " EXEC "{}"));
}

TEST(macros_are_checked)
{
    refused("def cedar a() { a() };", "cannot call a macro");
    refused("def cedar a() { 1 }; def cedar a() { 2 };", "defines this macro twice");
    refused("def cedar a(?first) { ?frist };", "did you mean `?first`?");
    refused("def temporal a() { exists (t: Timepoint). tp(t) };", "write `$t`");
    refused("def cedar a() { true };" TEMPORAL("a()"), "is a Cedar macro");
    refused(TEMPORAL("passed_within(15m)"), "it is passed_within(?window, ?command)");
    refused(TEMPORAL("sum_within(1, 1h, " EXEC "{}) > 1"), "pass a plain name");
    refused("def temporal a(?p) { ?p{output.ok: true} };" TEMPORAL("a(" ONCE("") ")"),
            "a single event pattern");
}

/* A rule with `open` and `close` repeated around `middle`. */
static const char *repeated(struct arena *arena, const char *head, const char *open,
                            const char *middle, const char *close, int count)
{
    cleanup_buffer struct buffer text = {0};
    buffer_printf(&text, "def cedar two(?x) { ?x + ?x };" RULE "when %s", head);
    for (int i = 0; i <= 2 * count; i++)
        buffer_add_string(&text, i < count ? open : i == count ? middle : close);
    return arena_printf(arena, "%s };", text.data);
}

TEST(long_chains_load_and_deep_nesting_is_refused)
{
    static const char *const nestings[][4] = {
        {"{", "(", "true", ")"},
        {"{", "[", "", "]"},
        {"{", "{a:", "1", "}"},
        {"{", "!", "true", ""},
        {"{", "- ", "1", ""},
        {"{", "1 + ", "1", ""},
        {"{", "", "context", ".a"},
        {"{", "if true then 1 else ", "1", ""},
        {"{", "two(", "1", ")"},
        {"temporal {", "(", "tp(t)", ")"},
        {"temporal {", "!", "tp(t)", ""},
        {"temporal {", "exists (t: Timepoint). ", "tp(t)", ""},
    };
    cleanup_arena struct arena arena = {0};
    for (size_t i = 0; i < COUNT_OF(nestings); i++)
        refused(
            repeated(&arena, nestings[i][0], nestings[i][1], nestings[i][2], nestings[i][3], 50000),
            "nested more than 100 deep");
    loads(repeated(&arena, "{", "1 < 2 && ", "true", " || 1 > 2", 20000));
}

static const char *numbered(struct arena *arena, const char *head, const char *before,
                            const char *after, int count)
{
    cleanup_buffer struct buffer text = {0};
    for (int i = 0; i < count; i++)
        buffer_printf(&text, "%s%d%s", before, i, after);
    return arena_printf(arena, "%s%s", head, text.data);
}

TEST(sizes_past_the_limits_are_refused)
{
    cleanup_arena struct arena arena = {0};
    refused(repeated(&arena, "{", "two(", "1", ")", 40), "more than 500000 parts");
    refused(repeated(&arena, "temporal {", EXEC "{} && ", EXEC "{}", "", 1000),
            "at most 1000 parts");
    refused(repeated(&arena, "temporal {", "(exists (t: Timepoint). tp(t)) && ", EXEC "{}", "", 65),
            "at most 64 variables");
    refused(repeated(&arena, "{ {", "a: 1, ", "}", "", 1001), "more than 1000 fields");
    refused(repeated(&arena, "{", "a", "", "", 257), "longer than 256 bytes");
    refused(numbered(&arena, "", "@a", " ", 65), "at most 64 annotations");
    refused(numbered(&arena, "def cedar m(", "?p", ",", 33), "at most 32 parameters");
    refused(numbered(&arena, "", "def cedar m", "() { 1 };", 1001), "at most 1000 macros");
    refused(repeated(&arena, "{", "        ", "true", "", POLICY_MAX_SOURCE_BYTES / 8),
            "policy.dw: a policy file is at most 4 MB");
}
