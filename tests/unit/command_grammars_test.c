#include <glob.h>

#include "broker/command/grammar.h"
#include "common/file.h"
#include "tests/unit/check.h"

static struct arena arena;
static struct grammars *grammars;

/* Starts afresh with one user's file, written with ' for ". */
static bool load(const char *text, struct error *err)
{
    grammars_free(grammars);
    grammars = grammars_new();
    char *json = arena_string(&arena, text);
    for (char *quote; (quote = strchr(json, '\''));)
        *quote = '"';
    return grammars_add(grammars, "tools.json", span_of(json), err);
}

static struct command describe(const char *line)
{
    struct string_list words = split_words(&arena, line, " ");
    struct invocation invocation = {words.items[0], "/bin/x", "x", words.items, words.count};
    return command_describe(grammars, &(struct token_key){{0}}, &invocation, &arena);
}

TEST(a_user_adds_a_tool)
{
    struct error err;
    CHECK_OK(load("{'ship ship#': {'global_options': ['-e --env=, -n --dry-run'], 'commands': {"
                  "'release rel': {'rules': [{'without': ['-n'], 'effect': 'package:publish'}]},"
                  "'now': {'same_as': 'release'}}}}",
                  &err),
             err);
    struct command command = describe("ship2.1 -e now rel");
    CHECK_STRING(command.line, "ship -e now release");
    CHECK_STRING(command.effect, "package:publish");
    CHECK(list_contains(&command.flags, "--env"));
    CHECK_STRING(describe("ship now").subcommand, "release");
    CHECK_STRING(describe("ship release --dry-run").effect, "");
}

TEST(additions_to_a_built_in_tool_keep_the_rest_and_come_first)
{
    struct error err;
    CHECK_OK(load("{'git': {'commands': {'review': {'effect': 'git:push'},"
                  "'stage': {'rules': [{'with': ['-N'], 'effect': ''}]}}},"
                  "'gmake mk': {'commands': {'deploy': {'effect': 'deploy'}}}}",
                  &err),
             err);
    CHECK(describe("git -C x review").on_repository);
    CHECK_STRING(describe("git add --intent-to-add x").effect, "");
    CHECK_STRING(describe("git add x").effect, "git:change");
    CHECK_STRING(describe("mk -C x deploy").effect, "deploy");
    CHECK_STRING(describe("mk test").line, "make test");
}

TEST(a_users_tool_is_not_taken_for_a_git_command)
{
    struct error err;
    CHECK_OK(load("\xEF\xBB\xBF{'git-town': {'effect': 'town'}}", &err), err);
    CHECK_STRING(describe("git-town sync").program, "git-town");
    CHECK_STRING(describe("git status").effect, "");
}

TEST(mistakes_are_explained_at_their_place)
{
    static const char *const cases[][3] = {
        {"{'x': ", "tools.json:1:", ""},
        {"[]", "tools.json:1:1:", "a key for each tool"},
        {"{'x': 1}", "tools.json:1:2:", "expected an object"},
        {"{'bin/x': {}}", "tools.json:1:2:", "not the name of a program"},
        {"{'x': {\n'comands': {}}}", "tools.json:2:1:", "did you mean \"commands\"?"},
        {"{'x': {'commands': {'a': {\n'efect': ''}}}}",
         "tools.json:2:1:", "did you mean \"effect\"?"},
        {"{'x': {'commands': {\n'-a': {}}}}", "tools.json:2:1:", "not the name of a command"},
        {"{'x': {'commands': []}}", "tools.json:1:8:", "a key for each command"},
        {"{'x': {'commands': {'a': {\n'same_as': 'b'}}}}", "tools.json:2:1:", "no command \"b\""},
        {"{'x': {'options': ['-a, force']}}", "tools.json:1:8:", "\"force\" is not an option"},
        {"{'x': {'options': ['--out=FILE']}}", "tools.json:1:8:", "is not an option"},
        {"{'x': {'default_command': 'a'}}", "tools.json:1:8:", "no command \"a\""},
        {"{'x': {'rules': [{'values': ['a'], 'effect': ''}]}}", "tools.json:1:", "needs \"with\""},
        {"{'x': {'rules': [{'operand_is': ['a'], 'effect': ''}]}}",
         "tools.json:1:", "needs \"operands\""},
        {"{'x': {'skip': [1]}}", "tools.json:1:8:", "a list of strings"},
        {"{'x': {'words': -1}}", "tools.json:1:8:", "from 0 to 16"},
        {"{'x': {'interpreter': 'yes'}}", "tools.json:1:8:", "true or false"},
        {"{'x': {'effect': null}}", "tools.json:1:8:", "expected a string"},
        {"{'x': {'rules': {}}}", "tools.json:1:8:", "a list of rules"},
        {"{'x': {'rules': [{'effect': ''},\n{}]}}",
         "tools.json:2:1:", "needs \"effect\" or \"flags\""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error err;
        CHECK(!load(cases[i][0], &err));
        CHECK_CONTAINS(err.message, cases[i][1]);
        CHECK_CONTAINS(err.message, cases[i][2]);
    }
}

TEST(the_built_in_grammars_use_only_the_effects_that_are_listed)
{
    struct error err;
    CHECK_OK(load("{}", &err), err);
    size_t listed = grammars_effects(grammars).count;
    CLEANUP(globfree) glob_t files = {0};
    CHECK_INT(glob("broker/command/data/*.json", 0, NULL, &files), 0);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        cleanup_buffer struct buffer text = {0};
        CHECK_OK(file_read(AT_FDCWD, files.gl_pathv[i], 1 << 20, &text, &err), err);
        CHECK_OK(grammars_add(grammars, files.gl_pathv[i], buffer_span(&text), &err), err);
    }
    CHECK_INT(grammars_effects(grammars).count, listed);
}
