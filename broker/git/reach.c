#include "broker/git/reach.h"

#include "common/path.h"

void git_reach_add_mounts(struct git_reach *reach, const struct plan *plan)
{
    VEC_EACH (mount, &plan->mounts) {
        if (mount->kind == MOUNT_WRITE)
            vec_push(&reach->places, (struct git_place){mount->source, true});
    }
    VEC_EACH (mount, &plan->mounts) {
        if (mount->kind == MOUNT_READ && git_reach_covers(reach, mount->path) &&
            plan_mount_of(plan, mount->path) == mount)
            vec_push(&reach->places, (struct git_place){mount->path, false});
    }
}

bool git_reach_covers(const struct git_reach *reach, const char *path)
{
    const struct git_place *inner = NULL;
    VEC_EACH (place, &reach->places) {
        if (path_below(path, place->path) && (!inner || path_below(place->path, inner->path)))
            inner = place;
    }
    return inner && inner->writable;
}

bool git_reach_touches(const struct git_reach *reach, const char *folder)
{
    VEC_EACH (place, &reach->places) {
        if (place->writable && path_below(place->path, folder))
            return true;
    }
    return git_reach_covers(reach, folder);
}
