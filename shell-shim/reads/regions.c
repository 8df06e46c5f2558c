#include "shell-shim/reads/regions.h"

#include <search.h>

#include "common/order.h"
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

static void sort_patterns(struct regions *regions)
{
    const struct file_rules *rules = &regions->plan->file_rules;
    regions->anchored = (struct file_rules){.workspace = rules->workspace, .home = rules->home};
    VEC_EACH (pattern, &rules->of[FILE_READ].all) {
        if (pattern->selects && pattern->glob[0] != '*')
            vec_push(&regions->anchored.of[FILE_READ].all, *pattern);
        if (pattern->selects)
            vec_push(&regions->clues, clue_in(pattern->glob, &regions->arena));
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

static void add_region(struct regions *regions, const char *path, const struct plan_mount *mount,
                       unsigned sides)
{
    bool is_watched = sides & (mount_is_host(mount) ? SIDE_HOST : SIDE_PRIVATE);
    struct region region = {path, is_watched && mount->kind != MOUNT_SOCKET,
                            holds_software(regions->plan, mount) && !is_data(regions->plan, path)};
    VEC_EACH (earlier, &regions->all) {
        if (string_equal(earlier->path, path)) {
            *earlier = region;
            return;
        }
    }
    vec_push(&regions->all, region);
}

void regions_find(struct regions *regions, const struct plan *plan, unsigned sides)
{
    *regions = (struct regions){plan};
    sort_patterns(regions);
    VEC_EACH (guard, &plan->guards) {
        if (guard->kind == GUARD_HIDE)
            tsearch(guard->path, &regions->hidden, order_strings);
    }
    VEC_EACH (mount, &plan->mounts) {
        if (mount->kind != MOUNT_LINK && mount->kind != MOUNT_FOLDER)
            add_region(regions, mount->path, mount, sides);
    }
    VEC_EACH (granted, &plan->granted_to_read) {
        const struct plan_mount *mount = plan_mount_of(plan, *granted);
        if (mount)
            add_region(regions, *granted, mount, sides);
    }
}

const struct region *region_of(const struct regions *regions, const char *path)
{
    const struct region *nearest = NULL;
    VEC_EACH (region, &regions->all) {
        if (path_below(path, region->path) && (!nearest || path_below(region->path, nearest->path)))
            nearest = region;
    }
    return nearest;
}

static const struct file_rules *rules_in(const struct regions *regions, const struct region *region)
{
    return region->is_software ? &regions->anchored : &regions->plan->file_rules;
}

static bool has_clue(const struct regions *regions, const char *path)
{
    VEC_EACH (clue, &regions->clues) {
        if (strstr(path, *clue))
            return true;
    }
    return false;
}

bool region_wants_file(const struct regions *regions, const struct region *region, const char *path)
{
    return has_clue(regions, path) &&
           file_rules_mention(rules_in(regions, region), FILE_READ, path) &&
           !tfind(path, &regions->hidden, order_strings);
}

bool region_wants_folder(const struct regions *regions, const struct region *region,
                         const char *path)
{
    return file_rules_reach_into(rules_in(regions, region), FILE_READ, path) &&
           region_of(regions, path) == region;
}
