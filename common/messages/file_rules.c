#include "common/messages/file_rules.h"

#include "common/path.h"
#include "common/text/text.h"

/* With `goes_on`, whether some text that starts with `text` would match. */
static bool glob_matches(const char *glob, const char *text, bool goes_on)
{
    const char *after_star = NULL, *resumed = NULL;
    while (*text) {
        if (*glob == '*') {
            after_star = ++glob;
            resumed = text;
            if (goes_on)
                return true;
            continue;
        }
        const char *plain = glob + (*glob == '\\');
        if (*plain == *text) {
            glob = plain + 1;
            text++;
        } else if (after_star) {
            glob = after_star;
            text = ++resumed;
        } else {
            return false;
        }
    }
    return goes_on || !glob[strspn(glob, "*")];
}

static bool ends_in_wildcard(const char *glob)
{
    bool wild = false;
    for (; *glob; glob += 1 + (*glob == '\\' && glob[1]))
        wild = *glob == '*';
    return wild;
}

bool file_glob_matches(const char *glob, const char *spelt)
{
    return glob_matches(glob, spelt, false);
}

static const char *spell(const struct file_rules *rules, const char *path, struct arena *arena)
{
    return text_from_bytes(arena, path_spell(arena, path, rules->workspace, rules->home));
}

/* With `goes_on`, whether every text that starts with `text` is spared. */
static bool spares(const struct file_pattern *pattern, const char *text, bool goes_on)
{
    for (size_t i = 1; i <= pattern->exceptions; i++) {
        const char *glob = pattern[i].glob;
        if ((!goes_on || ends_in_wildcard(glob)) && glob_matches(glob, text, false))
            return true;
    }
    return false;
}

static bool selects(const struct file_patterns *patterns, const char *text, bool goes_on)
{
    VEC_EACH (pattern, &patterns->all) {
        if (pattern->selects && glob_matches(pattern->glob, text, goes_on) &&
            !spares(pattern, text, goes_on))
            return true;
    }
    return false;
}

bool file_patterns_select(const struct file_patterns *patterns, const char *spelt)
{
    return selects(patterns, spelt, false);
}

bool file_rules_mention(const struct file_rules *rules, enum file_access access, const char *path)
{
    cleanup_arena struct arena arena = {0};
    return file_rules_name(rules, access) &&
           selects(&rules->of[access], spell(rules, path, &arena), false);
}

bool file_rules_reach_into(const struct file_rules *rules, enum file_access access,
                           const char *folder)
{
    cleanup_arena struct arena arena = {0};
    const struct file_patterns *patterns = &rules->of[access];
    const char *start = folder[1] ? arena_printf(&arena, "%s/", spell(rules, folder, &arena)) : "/";
    return selects(patterns, start, true) ||
           (path_below(rules->workspace, folder) && selects(patterns, "./", true)) ||
           (path_below(rules->home, folder) && selects(patterns, "~/", true));
}

bool file_rules_alike(const struct file_rules *rules, enum file_access access, const char *first,
                      const char *second)
{
    cleanup_arena struct arena arena = {0};
    first = spell(rules, first, &arena);
    second = spell(rules, second, &arena);
    VEC_EACH (pattern, &rules->of[access].all) {
        if (glob_matches(pattern->glob, first, false) != glob_matches(pattern->glob, second, false))
            return false;
    }
    return true;
}

void file_rules_put(struct buffer *out, const struct file_rules *rules)
{
    buffer_put_string(out, rules->workspace ?: "");
    buffer_put_string(out, rules->home ?: "");
    buffer_put_int(out, rules->is_reviewed);
    for (size_t access = 0; access < FILE_ACCESS_COUNT; access++) {
        buffer_put_int(out, rules->of[access].all.count);
        VEC_EACH (pattern, &rules->of[access].all) {
            buffer_put_string(out, pattern->glob);
            buffer_put_int(out, pattern->selects);
            buffer_put_int(out, pattern->exceptions);
        }
    }
}

void file_rules_read(struct reader *payload, struct file_rules *rules, struct arena *arena)
{
    rules->workspace = reader_string(payload);
    rules->home = reader_string(payload);
    rules->is_reviewed = reader_int(payload);
    for (size_t access = 0; access < FILE_ACCESS_COUNT; access++) {
        struct file_patterns *patterns = &rules->of[access];
        size_t count = reader_count(payload);
        *patterns = (struct file_patterns){{arena_new(arena, struct file_pattern, count)}};
        for (size_t left = count; left > 0; left--) {
            const char *glob = reader_string(payload);
            struct file_pattern pattern = {glob, reader_int(payload)};
            pattern.exceptions = reader_below(payload, left);
            patterns->all.items[patterns->all.count++] = pattern;
        }
    }
}
