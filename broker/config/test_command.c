#include "broker/config/test_command.h"

#include <regex.h>
#include <wordexp.h>

#include "broker/command/command.h"
#include "broker/config/json.h"
#include "common/file.h"
#include "common/path.h"

enum {
    MAX_PROJECT_FILE_BYTES = 4 << 20
};

/* A file that suggests a command. A table ends with a clue without a file, whose command, if it has
 * one, applies when no other does. */
struct clue {
    const char *file;
    const char *command;
    bool (*confirm)(const struct buffer *text); /* NULL if it is enough that the file exists */
    const struct clue *choices;                 /* instead of `command` */
};

static bool has_line(const struct buffer *text, const char *pattern)
{
    regex_t compiled;
    if (regcomp(&compiled, pattern, REG_EXTENDED | REG_NEWLINE | REG_NOSUB) != 0)
        abort();
    bool found = regexec(&compiled, buffer_string(text), 0, NULL, 0) == 0;
    regfree(&compiled);
    return found;
}

/* A rule with `name` among its targets, and not an assignment. */
#define MAKE_RULE(name) "^([^\t#:=][^#:=]*[ \t])?" name "([ \t][^#:=]*)?::?([^:=]|$)"

static bool has_test_target(const struct buffer *text)
{
    return has_line(text, MAKE_RULE("test"));
}

static bool has_check_target(const struct buffer *text)
{
    return has_line(text, MAKE_RULE("check"));
}

static bool has_test_script(const struct buffer *text)
{
    struct error ignored;
    cleanup_json json_t *package = json_parse_file("package.json", buffer_span(text), &ignored);
    const char *script =
        json_string_value(json_object_get(json_object_get(package, "scripts"), "test"));
    return script && *script && !strstr(script, "no test specified"); /* as `npm init` writes */
}

static bool mentions_pytest(const struct buffer *text)
{
    return strstr(buffer_string(text), "pytest") != NULL;
}

static bool enables_ctest(const struct buffer *text)
{
    return strcasestr(buffer_string(text), "enable_testing") ||
           strstr(buffer_string(text), "CTest");
}

static const struct clue node_runners[] = {
    {"pnpm-lock.yaml", "pnpm test"}, {"yarn.lock", "yarn test"}, {"bun.lock", "bun run test"},
    {"bun.lockb", "bun run test"},   {NULL, "npm test"},
};

static const struct clue pytest_runners[] = {
    {"uv.lock", "uv run pytest"},
    {"poetry.lock", "poetry run pytest"},
    {".venv/bin/pytest", ".venv/bin/pytest"},
    {"venv/bin/pytest", "venv/bin/pytest"},
    {NULL, "pytest"},
};

/* Where nothing has been built, ctest would pass for want of tests. */
#define CTEST(folder) "ctest --test-dir " folder " --no-tests=error"

static const struct clue cmake_folders[] = {
    {"build/CMakeCache.txt", CTEST("build")},
    {"_build/CMakeCache.txt", CTEST("_build")},
    {"cmake-build-debug/CMakeCache.txt", CTEST("cmake-build-debug")},
    {NULL, CTEST("build")},
};

static const struct clue meson_folders[] = {
    {"build/meson-info", "meson test -C build"},
    {"builddir/meson-info", "meson test -C builddir"},
    {"_build/meson-info", "meson test -C _build"},
    {NULL, "meson test -C build"},
};

/* A Makefile comes first because, where there is one, it usually wraps the rest. */
static const struct clue projects[] = {
    {"GNUmakefile", "make test", has_test_target},
    {"makefile", "make test", has_test_target},
    {"Makefile", "make test", has_test_target},
    {"GNUmakefile", "make check", has_check_target},
    {"makefile", "make check", has_check_target},
    {"Makefile", "make check", has_check_target},
    {"package.json", NULL, has_test_script, node_runners},
    {"Cargo.toml", "cargo test"},
    {"go.mod", "go test ./..."},
    {"pytest.ini", NULL, NULL, pytest_runners},
    {"pyproject.toml", NULL, mentions_pytest, pytest_runners},
    {"setup.cfg", NULL, mentions_pytest, pytest_runners},
    {"tox.ini", "tox"},
    {"noxfile.py", "nox"},
    {"conftest.py", NULL, NULL, pytest_runners},
    {"tests/conftest.py", NULL, NULL, pytest_runners},
    {"requirements.txt", NULL, mentions_pytest, pytest_runners},
    {"requirements-dev.txt", NULL, mentions_pytest, pytest_runners},
    {"gradlew", "./gradlew test"},
    {"mvnw", "./mvnw test"},
    {"build.gradle", "gradle test"},
    {"build.gradle.kts", "gradle test"},
    {"pom.xml", "mvn test"},
    {"meson.build", NULL, NULL, meson_folders},
    {"CMakeLists.txt", NULL, enables_ctest, cmake_folders},
    {"Makefile.am", "make check"},
    {"mix.exs", "mix test"},
    {"Package.swift", "swift test"},
    {"build.zig", "zig build test"},
    {0},
};

static bool holds(const struct clue *clue, const char *path)
{
    if (!clue->confirm)
        return access(path, F_OK) == 0;
    cleanup_buffer struct buffer text = {0};
    struct error ignored;
    return file_read(AT_FDCWD, path, MAX_PROJECT_FILE_BYTES, &text, &ignored) &&
           clue->confirm(&text);
}

static const char *follow_clues(const struct clue *clue, const char *root, struct arena *arena)
{
    while (clue->file && !holds(clue, path_absolute(arena, root, clue->file)))
        clue++;
    return clue->choices ? follow_clues(clue->choices, root, arena) : clue->command;
}

const char *test_command_find(const struct workspace *workspace, struct arena *arena)
{
    return follow_clues(projects, workspace->root, arena);
}

static bool suggests(const struct clue *clue, const char *command)
{
    for (;; clue++) {
        if (clue->choices ? suggests(clue->choices, command)
                          : clue->command && string_equal(clue->command, command))
            return true;
        if (!clue->file)
            return false;
    }
}

bool test_command_is_usual(const char *command)
{
    return suggests(projects, command);
}

/* The file that a shell would start for `word`, or NULL. */
static const char *find_on_path(const char *word, struct arena *arena)
{
    return strchr(word, '/') ? word : path_find_program(arena, ".", getenv("PATH") ?: "", word);
}

struct naming {
    const char *root;
    struct arena *arena;
    const char *installed_as;
};

/* As in the sandbox, a program has the first name that it takes after its path has left the
 * workspace for good, and none if it lies there. */
static void note_name(const struct path_step *step, void *context)
{
    struct naming *naming = context;
    if (path_below(step->entry, naming->root))
        naming->installed_as = NULL;
    else if (step->last && !naming->installed_as)
        naming->installed_as = arena_string(naming->arena, path_name(step->entry));
}

static bool identify_program(const struct workspace *workspace, struct invocation *invocation,
                             struct arena *arena, struct error *err)
{
    const char *word = invocation->argv[0];
    invocation->installed_as = invocation->called_as = path_name(word);
    invocation->path = word;
    const char *file = find_on_path(word, arena);
    if (!file)
        return true;
    struct naming naming = {workspace->root, arena};
    struct path_walk walk = {.visit = note_name, .context = &naming};
    if (!path_resolve(&walk, workspace->root, file, err))
        return false;
    invocation->path = workspace_spell(workspace, arena_string(arena, walk.resolved), arena);
    invocation->installed_as = naming.installed_as;
    return true;
}

/* A credential becomes a token under each history's own key, so no fixed text can match it. */
static const char *describe(const struct invocation *invocation, struct arena *arena,
                            struct error *err)
{
    struct grammars *grammars = grammars_new();
    const char *lines[2];
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        struct command command =
            command_describe(grammars, &(struct token_key){{i}}, invocation, arena);
        lines[i] = arena_string(arena, command.line);
    }
    grammars_free(grammars);
    if (string_equal(lines[0], lines[1]))
        return lines[0];
    error_set(err, "the test command holds a credential, which does not belong in a policy; pass "
                   "it in the environment instead");
    return NULL;
}

const char *test_command_spell(const struct workspace *workspace, const char *typed,
                               struct arena *arena, struct error *err)
{
    CLEANUP(wordfree) wordexp_t words = {0};
    if (wordexp(typed, &words, WRDE_NOCMD | WRDE_UNDEF) != 0 || words.we_wordc == 0 ||
        !*words.we_wordv[0] || strchr(words.we_wordv[0], '=')) {
        error_set(err,
                  "the test command must be one program and its arguments, with matching quotes "
                  "and no &&, |, redirection or VARIABLE=value. Put anything more in a script, "
                  "and name that: --test ./test.sh");
        return NULL;
    }
    struct invocation invocation = {.argv = (const char *const *)words.we_wordv,
                                    .argc = words.we_wordc};
    return identify_program(workspace, &invocation, arena, err) ? describe(&invocation, arena, err)
                                                                : NULL;
}
