/* Which actions a change amounts to. */
#include <stdio.h>

#include "common/clock.h"
#include "common/path.h"
#include "common/text/text.h"
#include "shell-shim/files/pass.h"
#include "shell-shim/files/tree.h"

static bool need(struct pass *pass, enum file_access access, const char *path)
{
    bool is_mentioned = *path && file_rules_mention(&pass->plan->file_rules, access, path);
    if (is_mentioned)
        change_need(pass->change, access, path);
    return is_mentioned;
}

/* One pattern, less its exceptions. */
static bool matches(const struct file_rules *rules, struct file_pattern *pattern, const char *path)
{
    cleanup_arena struct arena arena = {0};
    path = text_from_bytes(&arena, path_spell(&arena, path, rules->workspace, rules->home));
    return pattern->selects ? file_patterns_select(
                                  &(struct file_patterns){{pattern, 1 + pattern->exceptions}}, path)
                            : file_glob_matches(pattern->glob, path);
}

/* A link in ./deploy that leads out of it does not take a change out of that folder's rules. A
 * pattern for the whole workspace is different: what a link there leads to is no part of it. */
static void need_as_written(struct pass *pass, enum file_access access, const struct place *place,
                            const char *path)
{
    const struct file_rules *rules = &pass->plan->file_rules;
    if (!place->as_written || !*path)
        return;
    VEC_EACH (pattern, &rules->of[access].all) {
        struct file_pattern glob_alone = {pattern->glob};
        if (pattern->selects && !file_glob_matches(pattern->glob, "./") &&
            matches(rules, pattern, place->as_written) && !matches(rules, &glob_alone, path))
            change_need(pass->change, access, place->as_written);
    }
}

static int need_contents(struct pass *pass)
{
    const struct statx *file = &pass->target.status;
    bool is_named = *pass->target_path;
    need(pass, FILE_WRITE, pass->target_path);
    if (!place_is(&pass->target, S_IFREG) || file->stx_nlink <= is_named)
        return 0;
    const string_vec *names = aliases_of(pass->aliases, file);
    if (!names)
        return errno;
    VEC_EACH (name, names) {
        struct statx named;
        int failure = entry_status(AT_FDCWD, *name, &named);
        if (failure ? failure != ENOENT && failure != ENOTDIR : same_inode(&named, file))
            need(pass, FILE_WRITE, *name);
    }
    return 0;
}

static const char *without_escapes(const char *glob, struct arena *arena)
{
    char *plain = arena_string(arena, glob), *end = plain;
    for (; *glob; glob++) {
        glob += *glob == '\\' && glob[1];
        *end++ = *glob;
    }
    *end = '\0';
    return plain;
}

/* What lies behind a link is judged by its own path. So a link in the place of ./deploy would free
 * all that is in it from its rules, and making one is a write to the text of their pattern. */
static void need_behind_link(struct pass *pass, const char *path, int folder, const char *name)
{
    const struct file_rules *rules = &pass->plan->file_rules;
    if (!file_rules_reach_into(rules, FILE_WRITE, path))
        return;
    cleanup_arena struct arena arena = {0};
    char text[PATH_MAX + 1] = "";
    if (name && readlinkat(folder, name, text, PATH_MAX) < 0)
        text[0] = '\0';
    struct path_walk target = {.proc_self = pass->change->call.thread};
    struct error ignored;
    bool is_known = path_resolve(&target, path_parent(&arena, path),
                                 name ? text : pass->change->text, &ignored);
    struct statx status;
    if (is_known && plan_is_installed(pass->plan, target.resolved) &&
        entry_status(AT_FDCWD, target.resolved, &status) == 0 && S_ISREG(status.stx_mode))
        return;

    VEC_EACH (pattern, &rules->of[FILE_WRITE].all) {
        const char *glob = pattern->glob;
        if (!pattern->selects || matches(rules, pattern, path))
            continue;
        for (size_t at = strlen(glob); at-- > 1;) {
            if (glob[at - 1] != '/' && glob[at] != '*')
                continue;
            const char *rest = without_escapes(glob + at, &arena);
            rest = arena_printf(&arena, "/%s", rest);
            const char *through = arena_printf(&arena, "%s%s", path, rest);
            if (!matches(rules, pattern, through))
                continue;
            if (!is_known ||
                !matches(rules, pattern, arena_printf(&arena, "%s%s", target.resolved, rest)))
                change_need(pass->change, FILE_WRITE, through);
            break;
        }
    }
}

/* Whether a rule on deleting `from` would not hold for `to`. */
static bool leaves_rule(const struct file_rules *rules, const char *from, const char *to)
{
    VEC_EACH (pattern, &rules->of[FILE_DELETE].all) {
        bool before = matches(rules, pattern, from), after = matches(rules, pattern, to);
        if (before != after && before == pattern->selects)
            return true;
        pattern += pattern->exceptions;
    }
    return false;
}

struct move {
    struct pass *pass;
    const char *from, *to;
};

/* The top of what moves stands for each entry in it that no pattern tells apart from the top. */
static void need_write_within(struct pass *pass, const char *top, const char *path)
{
    if (path == top || !file_rules_alike(&pass->plan->file_rules, FILE_WRITE, top, path))
        need(pass, FILE_WRITE, path);
}

static bool need_entry(const struct tree_entry *entry, void *context)
{
    const struct move *move = context;
    struct pass *pass = move->pass;
    const struct file_rules *rules = &pass->plan->file_rules;
    cleanup_arena struct arena arena = {0};
    const char *from = move->from, *to = move->to;
    if (*entry->below) {
        from = arena_printf(&arena, "%s%s", from, entry->below);
        to = arena_printf(&arena, "%s%s", to, entry->below);
    }
    if (pass->change->kind == CHANGE_RENAME && leaves_rule(rules, from, to))
        need(pass, FILE_DELETE, from);
    need_write_within(pass, move->to, to);
    need_write_within(pass, move->from, from);
    if (entry->type == DT_LNK)
        need_behind_link(pass, to, entry->folder, entry->name);
    if (entry->type == DT_REG && file_rules_mention(rules, FILE_WRITE, to) &&
        !(*from && file_rules_mention(rules, FILE_WRITE, from)))
        vec_push(&pass->arrivals, arena_string(&pass->arena, to));
    return entry->type == DT_DIR && pass->change->kind == CHANGE_RENAME &&
           (file_rules_reach_into(rules, FILE_WRITE, from) ||
            file_rules_reach_into(rules, FILE_WRITE, to) ||
            file_rules_reach_into(rules, FILE_DELETE, from));
}

/* For what is at `place` getting the name `to`, with all that is in it. */
static int need_move(struct pass *pass, const struct place *place, const char *from, const char *to)
{
    struct move move = {pass, from, to};
    struct tree_entry top = {place->folder, place->name, "",
                             place->missing ? DT_REG : IFTODT(place->status.stx_mode)};
    if (place->file >= 0)
        top = (struct tree_entry){place->file, "", "", top.type};
    struct tree_walk walk = {need_entry, &move};
    if (need_entry(&top, &move))
        tree_walk(&walk, top.folder, top.name);
    return walk.failure;
}

/* Where a file system keeps no time of birth, its last change stands for that. */
static bool is_newly_made(const struct pass *pass, const struct place *place)
{
    struct statx status;
    if (statx(place->folder, place->name, AT_SYMLINK_NOFOLLOW, STATX_BTIME | STATX_CTIME, &status))
        return false;
    return time_reaches(status.stx_mask & STATX_BTIME ? status.stx_btime : status.stx_ctime,
                        pass->began);
}

static int need_rename(struct pass *pass)
{
    const char *from = pass->source_path, *to = pass->target_path;
    if (pass_renames_in_vain(pass))
        return 0;
    int failure = need_move(pass, &pass->source, from, to);
    if (pass->change->flags & RENAME_EXCHANGE)
        return failure ?: need_move(pass, &pass->target, to, from);
    if (!pass->target.missing && file_rules_mention(&pass->plan->file_rules, FILE_DELETE, to) &&
        !is_newly_made(pass, &pass->source))
        need(pass, FILE_DELETE, to);
    return failure;
}

/* A descriptor that is open for writing was judged when it was opened. */
static bool alters_mode(const struct pass *pass)
{
    const struct change *change = pass->change;
    return place_is(&pass->target, S_IFREG) &&
           (pass->target.status.stx_mode ^ change->mode) & ALLPERMS &&
           (change->target.path || !(fcntl(change->target.base, F_GETFL) & O_ACCMODE));
}

static bool could_be_action(const struct pass *pass)
{
    switch (pass->change->kind) {
    case CHANGE_OPEN:
        return pass_opens_to_write(pass);
    case CHANGE_TRUNCATE:
        return place_is(&pass->target, S_IFREG);
    case CHANGE_MODE:
        return alters_mode(pass);
    default:
        return !place_is_fixed(&pass->source) && !place_is_fixed(&pass->target);
    }
}

int needs_find(struct pass *pass)
{
    enum change_kind kind = pass->change->kind;
    if (!could_be_action(pass))
        return 0;
    if (!(pass->target_path = place_path(&pass->target, &pass->arena)) ||
        ((kind == CHANGE_LINK || kind == CHANGE_RENAME) &&
         !(pass->source_path = place_path(&pass->source, &pass->arena))))
        return errno;
    need_as_written(pass, kind == CHANGE_REMOVE ? FILE_DELETE : FILE_WRITE, &pass->target,
                    pass->target_path);
    if (pass->source_path)
        need_as_written(pass, FILE_WRITE, &pass->source, pass->source_path);
    switch (kind) {
    case CHANGE_RENAME:
        return need_rename(pass);
    case CHANGE_LINK:
        return need_move(pass, &pass->source, pass->source_path, pass->target_path);
    case CHANGE_REMOVE:
        need(pass, FILE_DELETE, pass->target_path);
        break;
    case CHANGE_SYMLINK:
        need(pass, FILE_WRITE, pass->target_path);
        need_behind_link(pass, pass->target_path, -1, NULL);
        break;
    default:
        return need_contents(pass);
    }
    return 0;
}
