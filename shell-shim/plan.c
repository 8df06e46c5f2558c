#include "shell-shim/plan.h"

#include "common/path.h"

void plan_free(struct plan *plan)
{
    VEC_EACH (mount, &plan->mounts)
        close_fd(&mount->tree);
    free(plan->mounts.items);
    free(plan->guards.items);
    free(plan->written_elsewhere.items);
    free(plan->granted_to_read.items);
    free(plan->routed_ports.items);
}

static bool is_mounted(const struct plan_mount *mount)
{
    return mount->kind <= MOUNT_PRIVATE;
}

const struct plan_mount *plan_mount_of(const struct plan *plan, const char *path)
{
    const struct plan_mount *nearest = NULL;
    VEC_EACH (mount, &plan->mounts) {
        if (is_mounted(mount) && path_below(path, mount->path) &&
            (!nearest || path_below(mount->path, nearest->path)))
            nearest = mount;
    }
    return nearest;
}

const char *plan_written_elsewhere(const struct plan *plan, const char *path)
{
    const char *outermost = NULL;
    VEC_EACH (place, &plan->written_elsewhere) {
        if (path_below(path, *place) && (!outermost || path_below(outermost, *place)))
            outermost = *place;
    }
    return outermost;
}

static bool is_link(const struct plan *plan, const char *path)
{
    VEC_EACH (mount, &plan->mounts) {
        if (mount->kind == MOUNT_LINK && string_equal(mount->path, path))
            return true;
    }
    return false;
}

bool plan_is_installed(const struct plan *plan, const char *path)
{
    const struct plan_mount *nearest = plan_mount_of(plan, path);
    if (nearest ? nearest->kind != MOUNT_READ : !is_link(plan, path))
        return false;
    if (plan_written_elsewhere(plan, path))
        return false;
    VEC_EACH (mount, &plan->mounts) {
        if (mount->kind == MOUNT_WRITE && path_below(path, mount->path))
            return false;
    }
    return true;
}

bool plan_is_fixed(const struct plan *plan, const char *path)
{
    if (path_below(path, "/proc")) /* its links follow descriptors and working directories */
        return false;
    const struct plan_mount *nearest = plan_mount_of(plan, path);
    if (!mount_is_writable(nearest) &&
        !(mount_is_host(nearest) && plan_written_elsewhere(plan, path)))
        return true;
    /* Mount points cannot move, and the folders on the way to them are pinned. */
    VEC_EACH (mount, &plan->mounts) {
        if (is_mounted(mount) && path_below(mount->path, path))
            return true;
    }
    return false;
}
