#include "shell-shim/reads/places.h"

#include "common/path.h"

/* The longest plain text that the path itself must contain. A dot or tilde may come from its
 * spelling, and other characters than ASCII may stand for stray bytes. */
static const char *clue_in(const char *glob, struct arena *arena)
{
    struct span longest = SPAN("");
    for (const char *at = glob; *at; at += *at != '\0') {
        at += *at == '.' || *at == '~';
        const char *start = at;
        while (*at && *at != '*' && *at != '\\' && (unsigned char)*at < 0x80)
            at++;
        if ((size_t)(at - start) > longest.size)
            longest = (struct span){start, at - start};
        at += at[0] == '\\' && at[1];
    }
    return arena_span(arena, longest);
}

static void sort_patterns(struct places *places)
{
    const struct file_rules *rules = &places->plan->file_rules;
    places->anchored = (struct file_rules){.workspace = rules->workspace, .home = rules->home};
    VEC_EACH (pattern, &rules->of[FILE_READ].all) {
        if (pattern->selects && pattern->glob[0] != '*')
            vec_push(&places->anchored.of[FILE_READ].all, *pattern);
        if (pattern->selects)
            vec_push(&places->clues, clue_in(pattern->glob, &places->arena));
    }
}

static bool is_data(const struct plan *plan, const char *path)
{
    VEC_EACH (granted, &plan->granted_to_read) {
        if (path_below(path, *granted))
            return true;
    }
    return path_below(path, plan->file_rules.workspace) || path_below(path, "/etc");
}

/* The caches that Weir keeps hold only what sandboxes have downloaded or built. */
static bool holds_software(const struct plan *plan, const struct plan_mount *mount)
{
    if (mount->kind != MOUNT_WRITE)
        return mount->kind == MOUNT_READ;
    const char *in_home = path_below(mount->path, plan->file_rules.home);
    return in_home && string_equal(in_home, ".cache") && !string_equal(mount->source, mount->path);
}

static void add_place(struct places *places, const char *path, const struct plan_mount *mount,
                      unsigned sides)
{
    bool is_watched = sides & (mount_is_host(mount) ? SIDE_HOST : SIDE_PRIVATE);
    struct place place = {path, is_watched && mount->kind != MOUNT_SOCKET,
                          holds_software(places->plan, mount) && !is_data(places->plan, path)};
    VEC_EACH (earlier, &places->all) {
        if (string_equal(earlier->path, path)) {
            *earlier = place;
            return;
        }
    }
    vec_push(&places->all, place);
}

void places_find(struct places *places, const struct plan *plan, unsigned sides)
{
    *places = (struct places){plan};
    sort_patterns(places);
    VEC_EACH (mount, &plan->mounts) {
        if (mount->kind != MOUNT_LINK && mount->kind != MOUNT_FOLDER)
            add_place(places, mount->path, mount, sides);
    }
    VEC_EACH (granted, &plan->granted_to_read) {
        const struct plan_mount *mount = plan_mount_of(plan, *granted);
        if (mount)
            add_place(places, *granted, mount, sides);
    }
}

const struct place *place_of(const struct places *places, const char *path)
{
    const struct place *nearest = NULL;
    VEC_EACH (place, &places->all) {
        if (path_below(path, place->path) && (!nearest || path_below(place->path, nearest->path)))
            nearest = place;
    }
    return nearest;
}

static const struct file_rules *rules_in(const struct places *places, const struct place *place)
{
    return place->is_software ? &places->anchored : &places->plan->file_rules;
}

static bool has_clue(const struct places *places, const char *path)
{
    VEC_EACH (clue, &places->clues) {
        if (strstr(path, *clue))
            return true;
    }
    return false;
}

/* Only the host can read it. */
static bool is_hidden(const struct plan *plan, const char *path)
{
    VEC_EACH (guard, &plan->guards) {
        if (guard->kind == GUARD_HIDE && path_below(path, guard->path))
            return true;
    }
    return false;
}

bool place_wants_file(const struct places *places, const struct place *place, const char *path)
{
    return has_clue(places, path) && file_rules_mention(rules_in(places, place), FILE_READ, path) &&
           !is_hidden(places->plan, path);
}

bool place_wants_folder(const struct places *places, const struct place *place, const char *path)
{
    return file_rules_reach_into(rules_in(places, place), FILE_READ, path) &&
           place_of(places, path) == place;
}
