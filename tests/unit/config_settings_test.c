#include "broker/config/settings.h"
#include "tests/unit/check.h"

static const struct path_bases bases = {"/work/a[1]", "/home/u*"};

static struct settings parse(const char *text, struct arena *arena)
{
    struct settings settings;
    struct error err;
    struct json_file file = {"weir.json", span_of(text)};
    CHECK_OK(settings_parse(&settings, &file, bases, arena, &err), err);
    return settings;
}

static struct error rejection(struct span text)
{
    cleanup_arena struct arena arena = {0};
    struct settings settings;
    struct error err;
    if (settings_parse(&settings, &(struct json_file){"weir.json", text}, bases, &arena, &err))
        FAIL("accepted: %.*s", SPAN_ARG(text));
    return err;
}

static void check_rejected(const char *text, const char *position, const char *advice)
{
    struct error err = rejection(span_of(text));
    cleanup_arena struct arena arena = {0};
    CHECK_CONTAINS(err.message, arena_printf(&arena, "weir.json:%s: ", position));
    CHECK_CONTAINS(err.message, advice);
}

static void check_list(struct string_list list, const char *expected)
{
    cleanup_buffer struct buffer joined = {0};
    for (size_t i = 0; i < list.count; i++)
        buffer_printf(&joined, "%s%s", i ? " " : "", list.items[i]);
    CHECK_STRING(buffer_string(&joined), expected);
}

TEST(every_key_reaches_its_setting)
{
    cleanup_arena struct arena arena = {0};
    struct settings settings = parse(
        "{\"policy\": [\"p.dw\", \"../q.dw\"], \"grammars\": [\"/g.json\"], \"history\": \"~/h\","
        " \"isolation\": \"namespaces\", \"env\": {\"pass\": [\"A_1\"], \"set\": {\"B\": \"=\","
        " \"C\": \"\"}}, \"files\": {\"read\": [\"~\", \"~//r\"], \"write\": [\"./w/\"],"
        " \"sockets\": [\"s\"]}}",
        &arena);
    check_list(settings.policy, "/work/a[1]/p.dw /work/q.dw");
    check_list(settings.grammars, "/g.json");
    CHECK_STRING(settings.history, "/home/u*/h");
    check_list(settings.env_pass, "A_1");
    check_list(settings.env_set, "B== C=");
    check_list(settings.files_read, "/home/u* /home/u*/r");
    check_list(settings.files_write, "/work/a[1]/w");
    check_list(settings.files_sockets, "/work/a[1]/s");
}

TEST(wildcards_in_the_folder_of_a_pattern_are_literal)
{
    cleanup_arena struct arena arena = {0};
    check_list(parse("{\"files\": {\"hide\": [\"**/*.key\", \"~/x?\"]}}", &arena).files_hide,
               "/work/a\\[1]/**/*.key /home/u\\*/x?");
}

TEST(an_empty_list_differs_from_an_absent_one)
{
    cleanup_arena struct arena arena = {0};
    CHECK(parse("{\"policy\": []}", &arena).policy.items);
    CHECK(!parse("{}", &arena).policy.items);
}

TEST(a_byte_order_mark_and_crlf_change_nothing)
{
    cleanup_arena struct arena arena = {0};
    CHECK_STRING(parse("\xEF\xBB\xBF{\r\n\"history\": \"/h\"\r\n}\r\n", &arena).history, "/h");
    check_rejected("\xEF\xBB\xBF{\"x\": 1}", "1:2", "\n    {\"x\": 1}\n");
    check_rejected("{\r\n\"x\": 1\r\n}", "2:1", "\n    \"x\": 1\n");
}

TEST(an_error_shows_the_line_with_a_caret)
{
    CHECK_STRING(rejection(SPAN("{\n\t\"history\": \"é\", \"polcy\": []\n}")).message,
                 "weir.json:2:18: unknown key \"polcy\"; did you mean \"policy\"?\n"
                 "    \t\"history\": \"é\", \"polcy\": []\n"
                 "    \t                ^");
}

TEST(a_long_line_is_cut_around_the_error)
{
    cleanup_arena struct arena arena = {0};
    const char *text = arena_printf(&arena, "{\"history\": \"%05000d\", \"x\": \"%05000d\"}", 1, 2);
    check_rejected(text, "1:5017", "001\", \"x\": \"000");
    CHECK(strlen(rejection(span_of(text)).message) < 400);
}

TEST(an_unknown_key_gets_the_best_advice_there_is)
{
    check_rejected("{\"files\": {\"raed\": []}}", "1:12", "\"files.raed\"; did you mean \"read\"");
    check_rejected("{\"hide\": []}", "1:2", "it belongs inside \"files\"");
    check_rejected("{\"env\": {\"zzzzzz\": 1}}", "1:10", "the keys here are pass, set");
}

TEST(a_key_is_located_past_lookalikes_and_through_escapes)
{
    check_rejected("{\"env\": {\"set\": {\"x\": \"\\\"x\\\": ,}\"}},\n\"x\": 1}", "2:1", "\"x\"");
    check_rejected("{\"policy\": [],\n\"\\u0078\": 1}", "2:1", "unknown key \"x\"");
}

TEST(a_wrong_type_shows_an_example)
{
    check_rejected("[]", "1:1", "must hold an object, not a list");
    check_rejected("{\"policy\": \"p\"}", "1:2",
                   "must be a list, not a string; for example \"policy\": [\"policy.dw\"]");
    check_rejected("{\"history\": null}", "1:2", "must be a string, not null");
    check_rejected("{\"files\": {\"read\": [\"a\", [1]]}}", "1:26", "each value in \"files.read\"");
    check_rejected("{\"env\": {\"set\": {\"CI\": 1}}}", "1:18", "a string, not a number");
}

TEST(a_bad_variable_name_is_rejected)
{
    check_rejected("{\"env\": {\"pass\": [\"A\", \"B=1\"]}}", "1:24", "not a variable's name");
    check_rejected("{\"env\": {\"pass\": [\"AWS_*\"]}}", "1:19", "not a variable's name");
    check_rejected("{\"env\": {\"set\": {\"1A\": \"\"}}}", "1:18", "not a variable's name");
    check_rejected("{\"env\": {\"set\": {\"\": \"\"}}}", "1:18", "not a variable's name");
}

TEST(a_path_that_would_not_expand_is_rejected)
{
    check_rejected("{\"history\": \"\"}", "1:2", "empty path");
    check_rejected("{\"history\": \"~bob/h\"}", "1:2", "expands only ~/");
    check_rejected("{\"files\": {\"hide\": [\"$HOME/.aws\"]}}", "1:21", "expands only ~/");
}

TEST(isolation_must_be_a_kind_that_exists)
{
    check_rejected("{\"isolation\": \"none\"}", "1:2", "use \"auto\", \"namespaces\" or \"vm\"");
}

TEST(a_microvm_has_a_key_for_its_accelerator)
{
    cleanup_arena struct arena arena = {0};
    struct isolation_settings vm =
        parse("{\"isolation\": \"vm\", \"vm\": {\"accel\": \"tcg\"}}", &arena).isolation;
    CHECK(vm.kind == ISOLATION_VM && vm.emulate);
    check_rejected("{\"vm\": {\"accel\": \"hvf\"}}", "1:9", "use \"kvm\", or \"tcg\"");
}

static const char *with_limit(enum ceiling ceiling, const char *value, struct arena *arena)
{
    return arena_printf(arena, "{\"limits\": {\"%s\": %s}}", ceiling_name(ceiling), value);
}

static void check_limit(enum ceiling ceiling, const char *value, int64_t most)
{
    cleanup_arena struct arena arena = {0};
    struct ceilings limits = parse(with_limit(ceiling, value, &arena), &arena).isolation.limits;
    CHECK_INT(limits.most[ceiling], most);
    for (enum ceiling other = 0; other < CEILING_COUNT; other++)
        CHECK(limits.asked[other] == (other == ceiling));
}

TEST(limits_take_sizes_counts_durations_and_none)
{
    EACH_STRING (size, "\"8G\"", "\"8g\"", "\"8GB\"", "\"8 GiB\"", "\"8Gi\"", "\"8192m\"")
        check_limit(CEILING_MEMORY, size, INT64_C(8) << 30);
    check_limit(CEILING_DISK, "\"1.5T\"", INT64_C(3) << 39);
    check_limit(CEILING_PROCESSES, "4096", 4096);
    EACH_STRING (count, "2", "2.0", "\"2\"")
        check_limit(CEILING_CPUS, count, 2);
    EACH_STRING (time, "86400", "\"86400s\"", "\"1440m\"", "\"24h\"", "\"1d\"")
        check_limit(CEILING_TIME, time, 86400);
    for (enum ceiling ceiling = 0; ceiling < CEILING_COUNT; ceiling++)
        check_limit(ceiling, "\"none\"", 0);
}

TEST(a_limit_that_could_mean_something_else_is_rejected)
{
    cleanup_arena struct arena arena = {0};
    EACH_STRING (size, "", "G", "15M", "0G", "65T", "512", "1,5G", "1.024G", "1.G", "-1G", "8Gx",
                 " 8G", "1e3M", "0x8G", "17179869185G", "99999999999999999999M")
        check_rejected(with_limit(CEILING_MEMORY, arena_printf(&arena, "\"%s\"", size), &arena),
                       "1:13", "from \"16M\" to \"64T\", such as \"8G\", or \"none\"");
    EACH_STRING (value, "0", "-1", "1.5", "null", "false", "[]", "\"\"", "4294967297") {
        for (enum ceiling ceiling = 0; ceiling < CEILING_COUNT; ceiling++)
            check_rejected(with_limit(ceiling, value, &arena), "1:13", "or \"none\"");
    }
}

TEST(habits_from_other_formats_are_named)
{
    check_rejected("{\n  // note\n}", "2:3", "no comments");
    check_rejected("{\"policy\": [] /* note */}", "1:15", "no comments");
    check_rejected("{}\n# note", "2:1", "no comments");
    check_rejected("{\"policy\": [\"a\",\n]}", "1:16", "trailing comma");
    check_rejected("{\"policy\": [],\n}", "1:14", "trailing comma");
    check_rejected("{“policy”: []}", "1:2", "curly quote");
    check_rejected("{'policy': []}", "1:2", "not single ones");
    check_rejected("```json\n{}\n```", "1:1", "Markdown fence");
    check_rejected("{policy: []}", "1:2", "need double quotes");
    check_rejected("{\u00A0}", "1:2", "no-break space");
    check_rejected("{\"history\": \"C:\\work\"}", "1:13", "write \\\\ for a backslash");
}

TEST(slips_are_named)
{
    check_rejected("{\"policy\": [],\n \"policy\": []}", "2:2", "duplicate key \"policy\"");
    check_rejected("{\"policy\": []\n \"env\": {}}", "2:2", "a comma is missing");
    check_rejected("{\"history\": \"h\n}", "1:13", "does not end on its line");
    check_rejected("{\"policy\": [\"a\"]\n", "1:17", "ends too soon");
    check_rejected("{\"history\": \"\\u0000\"}", "1:13", "cannot hold \\u0000");
    check_rejected(" \n", "1:1", "empty");
}

TEST(other_encodings_are_named)
{
    CHECK_CONTAINS(rejection(SPAN("\xFF\xFE{\0}\0")).message, "1:1: this is not UTF-8");
    CHECK_CONTAINS(rejection(SPAN("{\0}\0")).message, "not UTF-16");
    CHECK_CONTAINS(rejection(SPAN("\0{\0}")).message, "not UTF-16");
    check_rejected("{\"history\": \"caf\xE9\"}", "1:17", "save the file as UTF-8");
}

TEST(a_line_with_a_password_in_a_url_is_not_shown)
{
    CHECK_STRING(rejection(SPAN("{\"proxy\": \"http://me:hunter2@proxy.test\",}")).message,
                 "weir.json:1:41: JSON allows no trailing comma; remove it");
}

TEST(a_key_cannot_add_lines_or_controls_to_a_message)
{
    check_rejected("{\"a\\nb\\u001b\": 1}", "1:2", "unknown key \"a\\nb\\x1b\"");
}
