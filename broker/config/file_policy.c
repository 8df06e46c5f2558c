#include "broker/config/file_policy.h"

#include "broker/config/settings.h"
#include "broker/config/spelling/spelling.h"

const char *const file_actions[FILE_ACCESS_COUNT] = {
    [FILE_READ] = FS_READ, [FILE_WRITE] = FS_WRITE, [FILE_DELETE] = FS_DELETE};

struct file_rules file_policy_rules(const struct policy *policy, const struct workspace *workspace)
{
    struct file_rules rules = {
        .workspace = workspace->root, .home = workspace->home, .is_reviewed = workspace->review};
    for (size_t access = 0; access < FILE_ACCESS_COUNT; access++)
        rules.of[access] = *policy_file_patterns(policy, file_actions[access]);
    return rules;
}

static bool is_unwatchable(const char *glob)
{
    return starts_with(glob, "/proc/") ||
           (starts_with(glob, "/dev/") && !starts_with(glob, "/dev/shm") && glob[5] != '*');
}

static bool check_reads(const struct policy *policy, struct error *err)
{
    static const char *const unknown[] = {"caller", "ancestors", "ancestor_effects", "ancestor_ids",
                                          "operation"};
    const struct policy_rule *rule = policy_rule_forbidding(policy, FS_READ);
    if (rule)
        return fail(err,
                    "%s:%d: Weir cannot enforce a `forbid` of " FS_READ ", since a read is "
                    "recorded once it has happened. To keep a file from the sandbox, add it to "
                    "\"files.hide\" in " SETTINGS_FILE ". To refuse what follows a read, look back "
                    "at it: `formerly within 1d Action::\"" FS_READ "\"::allowed{ ... }`",
                    rule->file, rule->line);
    for (size_t i = 0; i < COUNT_OF(unknown); i++) {
        if ((rule = policy_rule_matching(policy, FS_READ, unknown[i])))
            return fail(err,
                        "%s:%d: Weir cannot enforce a rule on the `%s` of an " FS_READ ", since "
                        "the kernel does not say which program read a file. Take that field out; "
                        "`callerResource: resource` narrows the pattern to this session",
                        rule->file, rule->line, unknown[i]);
    }
    VEC_EACH (pattern, &policy_file_patterns(policy, FS_READ)->all) {
        if (pattern->selects && is_unwatchable(pattern->glob))
            return fail(err,
                        "Weir cannot enforce a rule on an " FS_READ " of \"%s\", since it sees no "
                        "reads in /proc or of devices. Take that path out",
                        pattern->glob);
    }
    return true;
}

/* The text before the first wildcard. Sets `*rest` to the glob from there on. */
static const char *plain_start(const char *glob, const char **rest, struct arena *arena)
{
    char *plain = arena_string(arena, glob), *end = plain;
    for (; *glob && *glob != '*'; glob++) {
        glob += *glob == '\\';
        *end++ = *glob;
    }
    *end = 0;
    *rest = glob;
    return plain;
}

/* How rules see the place that the glob names: with the workspace and home spelt as such, and the
 * workspace's links followed. Other links may not be the same in the sandbox. */
static const char *as_judged(const char *glob, enum file_access access,
                             const struct workspace *workspace, struct arena *arena)
{
    const char *rest, *start = plain_start(glob, &rest, arena), *slash = strrchr(start, '/');
    if (!slash)
        return glob;
    /* A link itself can be deleted, and a read by way of one is told by the link's name too. */
    bool whole = !*rest && access == FILE_WRITE;
    const char *tail = whole ? "" : slash;
    const char *place = arena_span(arena, (struct span){start, strlen(start) - strlen(tail)});
    const char *path = *place == '.'   ? arena_printf(arena, "%s%s", workspace->root, place + 1)
                       : *place == '~' ? arena_printf(arena, "%s%s", workspace->home, place + 1)
                                       : place;
    cleanup_free char *real = *place == '.' && place[1] ? realpath(path, NULL) : NULL;
    const char *spelt = *path ? workspace_spell(workspace, real ?: path, arena) : place;
    return string_equal(spelt, place) ? glob : arena_printf(arena, "%s%s%s", spelt, tail, rest);
}

static bool check_spelling(const struct policy *policy, enum file_access access,
                           const struct workspace *workspace, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    const struct file_patterns *patterns = policy_file_patterns(policy, file_actions[access]);
    VEC_EACH (pattern, &patterns->all) {
        if (strstr(pattern->glob, "/**/"))
            return fail(err,
                        "a rule on %s has the path \"%s\", in which /**/ needs a folder between "
                        "its slashes. One * matches slashes too, so write \"./a/*.c\" for every "
                        "depth, or \"./a/*/*.c\" for those in a folder",
                        file_actions[access], pattern->glob);
        const char *judged = as_judged(pattern->glob, access, workspace, &arena);
        if (pattern->selects && judged != pattern->glob && !file_patterns_select(patterns, judged))
            return fail(err,
                        "a rule on %s has the path \"%s\", which never matches here. Rules see a "
                        "path with links followed, as ./x in the workspace and ~/x in home. Write "
                        "\"%s\", in its place or beside it",
                        file_actions[access], pattern->glob, judged);
    }
    return true;
}

bool file_policy_check(const struct policy *policy, const struct workspace *workspace,
                       struct error *err)
{
    for (size_t access = 0; access < FILE_ACCESS_COUNT; access++) {
        if (!check_spelling(policy, access, workspace, err))
            return false;
    }
    return check_reads(policy, err);
}

/* If `wide` fits the other's text, its wildcards take in the other's. */
static bool glob_covers(const char *wide, const char *narrow)
{
    return string_equal(wide, narrow) ||
           (!strchr(wide, '\\') && !strchr(narrow, '\\') && file_glob_matches(wide, narrow));
}

static bool pattern_covers(const struct file_pattern *had, const struct file_pattern *wanted)
{
    for (size_t i = 1; i <= had->exceptions; i++) {
        bool spared =
            !strpbrk(wanted->glob, "*\\") && !file_glob_matches(had[i].glob, wanted->glob);
        for (size_t j = 1; j <= wanted->exceptions && !spared; j++)
            spared = glob_covers(wanted[j].glob, had[i].glob);
        if (!spared)
            return false;
    }
    return had->selects && glob_covers(had->glob, wanted->glob);
}

static bool is_covered(const struct file_patterns *had, const struct file_pattern *wanted)
{
    VEC_EACH (pattern, &had->all) {
        if (pattern_covers(pattern, wanted))
            return true;
    }
    return !wanted->selects;
}

bool file_patterns_cover(const struct file_patterns *had, const struct file_patterns *wanted)
{
    VEC_EACH (pattern, &wanted->all) {
        if (!is_covered(had, pattern))
            return false;
    }
    return true;
}

static bool is_listed(const struct file_patterns *patterns, const char *glob)
{
    VEC_EACH (pattern, &patterns->all) {
        if (string_equal(pattern->glob, glob))
            return true;
    }
    return false;
}

/* Even a narrower pattern is new to the sandbox, which lets a rename pass if it changes nothing for
 * those that it knows. */
bool file_policy_check_watched(const struct policy *policy, const struct file_rules *watched,
                               struct error *err)
{
    for (size_t access = 0; access < FILE_ACCESS_COUNT; access++) {
        const struct file_patterns *had = &watched->of[access];
        VEC_EACH (pattern, &policy_file_patterns(policy, file_actions[access])->all) {
            if (!is_listed(had, pattern->glob) || !is_covered(had, pattern))
                return fail(err,
                            "its rules on %s need the sandbox to watch \"%s\", and what it watches "
                            "is fixed when it starts. Stop the session and start a new one",
                            file_actions[access], pattern->glob);
        }
    }
    return true;
}

bool file_policy_is_relative(const char *text)
{
    return string_equal(text, ".") || starts_with(text, "./") || starts_with(text, "~/");
}

struct literal_fix file_policy_review_path(struct literal literal, const char *text,
                                           struct arena *arena)
{
    if (literal.starts && literal.ends && strchr(text, '*'))
        return advise("only `like` takes * for any text; for a star itself, write `like \"a\\*\"`");
    if (literal.starts && *text != '/' && !file_policy_is_relative(text) &&
        !string_equal(text, "~") && !starts_with(text, "../"))
        return advise("a file's path starts with ./ in the workspace, ~/ in home, and otherwise /; "
                      "for a name in any folder, write `like \"*/name\"`");
    const char *brace = strchr(text, '{');
    if (brace && brace[strcspn(brace, ",}")] == ',')
        return advise("{a,b} is no choice here; test each path, with `||` between them");
    const char *closed = literal.ends && text[1] ? arena_printf(arena, "%s/", text) : text;
    if (literal.ends && text[strlen(text) - 1] == '/' && (text[1] || !literal.starts))
        return advise("a path does not end with /; for all that is in a folder, write `like "
                      "\"./folder/*\"`");
    if (strstr(closed, "//") || strstr(closed, "/./") || strstr(closed, "/../") ||
        (literal.starts && starts_with(text, "../")))
        return advise("a path is judged resolved, with no `..`, `.` or `//` inside");
    return (struct literal_fix){0};
}
