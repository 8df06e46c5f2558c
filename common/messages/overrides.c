#include "common/messages/overrides.h"

#include <fnmatch.h>

#include "common/arena.h"
#include "common/text/text.h"

/* What make passes on to a make below it, and that changes no result. */
static const char *const of_make[] = {
    "[ksw]",         "[ksw][ksw]",           "ksw", "-[ksw]", "-[jlO]*",
    "--jobserver-*", "--no-print-directory", "--",  NULL};
static const char *const of_node[] = {"--max[-_]old[-_]space[-_]size=*",
                                      "--use-*-ca",
                                      "--enable-source-maps",
                                      "--experimental-vm-modules",
                                      "--no-warnings",
                                      "--no-deprecation",
                                      NULL};

static const struct override {
    const char *name;
    const char *const *harmless_words;
    const char *loader_option;
    bool acts_when_empty;
} overrides[] = {
    {"BASH_ENV"},
    {"BASH_FUNC_*"},
    {"BUN_OPTIONS"},
    {"CARGO_BUILD_RUSTC*"},
    {"CARGO_TARGET_*_RUNNER"},
    {"GNUMAKEFLAGS", of_make},
    {"GOENV"},
    {"GOFLAGS"},
    {"GRADLE_OPTS"},
    {"JAVA_TOOL_OPTIONS"},
    {"LD_AUDIT", .loader_option = "--audit"},
    {"LD_LIBRARY_PATH", .loader_option = "--library-path"},
    {"LD_PRELOAD", .loader_option = "--preload"},
    {"LD_TRACE_LOADED_OBJECTS", .acts_when_empty = true},
    {"MAKEFILES"},
    {"MAKEFLAGS", of_make},
    {"MAVEN_ARGS"},
    {"MAVEN_OPTS"},
    {"NODE_OPTIONS", of_node},
    {"PERL5OPT"},
    {"PYTEST_ADDOPTS"},
    {"PYTEST_PLUGINS"},
    {"PYTHONHOME"},
    {"PYTHONOPTIMIZE"},
    {"PYTHONPATH"},
    {"RUBYOPT"},
    {"RUSTC*WRAPPER"},
    {"SHELLOPTS"},
    {"TOX_SKIP_ENV"},
    {"npm_config_if?present"},
    {"npm_config_node?options"},
    {"npm_config_script?shell"},
};
_Static_assert(COUNT_OF(overrides) == OVERRIDE_COUNT, "each has a bit");

static bool is_harmless_word(const struct override *override, const char *word)
{
    for (const char *const *each = override->harmless_words; *each; each++) {
        if (fnmatch(*each, word, 0) == 0)
            return true;
    }
    return !*word;
}

static bool is_harmless(const struct override *override, const char *value, struct arena *arena)
{
    if (!override->harmless_words)
        return !*value && !override->acts_when_empty;
    for (char *rest = arena_string(arena, value); rest;) {
        if (!is_harmless_word(override, strsep(&rest, " \t\n")))
            return false;
    }
    return true;
}

/* This runs for each variable of each command, and nearly all differ in their first letters. npm
 * takes its own in any case. */
static bool may_be(const struct override *override, const char *entry)
{
    const char *name = override->name;
    if (*name == 'n')
        return (*entry | ' ') == 'n' && strncasecmp(entry, name, strlen("npm_config_")) == 0;
    return name[0] == entry[0] && name[1] == entry[1] && name[2] == entry[2];
}

static bool is_set_by(const struct override *override, const char *entry)
{
    cleanup_arena struct arena arena = {0};
    size_t length = strcspn(entry, "=");
    const char *name = arena_span(&arena, (struct span){entry, length});
    return entry[length] &&
           fnmatch(override->name, name, *override->name == 'n' ? FNM_CASEFOLD : 0) == 0 &&
           !is_harmless(override, entry + length + 1, &arena);
}

override_set overrides_in(const char *const *env, const char *const *usual)
{
    override_set found = 0;
    for (; *env; env++) {
        for (int i = 0; i < OVERRIDE_COUNT; i++) {
            if (may_be(&overrides[i], *env) && !string_is_among(*env, usual) &&
                is_set_by(&overrides[i], *env))
                found |= (override_set)1 << i;
        }
    }
    return found;
}

override_set override_of_loader_option(const char *option)
{
    for (int i = 0; i < OVERRIDE_COUNT; i++) {
        if (overrides[i].loader_option && string_equal(overrides[i].loader_option, option))
            return (override_set)1 << i;
    }
    return 0;
}

const char *override_name(int index)
{
    return overrides[index].name;
}
