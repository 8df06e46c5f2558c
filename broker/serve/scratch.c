#include "broker/serve/scratch.h"

#include <sys/file.h>

#include "broker/mcp/pins.h"
#include "common/file.h"
#include "common/text/digest.h"

static const char *folder_of_all(const char *state_root, struct arena *arena)
{
    return arena_printf(arena, "%s/scratch", state_root);
}

/* One is made and locked under a lock on the folder of all, so a new one is never taken for lost.
 */
static int lock_if_lost(const char *all, const char *path)
{
    cleanup_fd int turn = open_locked(AT_FDCWD, all, LOCK_EX);
    return turn < 0 ? -1 : open_locked(AT_FDCWD, path, LOCK_EX | LOCK_NB);
}

void scratch_sweep(const char *state_root)
{
    cleanup_arena struct arena arena = {0};
    const char *all = folder_of_all(state_root, &arena);
    cleanup_dir DIR *listing = opendir(all);
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        const char *path = arena_printf(&arena, "%s/%s", all, entry->d_name);
        cleanup_fd int lock = *entry->d_name == '.' ? -1 : lock_if_lost(all, path);
        if (lock >= 0)
            remove_tree(path);
    }
}

static bool claim(struct scratch *scratch, const char *all, const char *name, struct arena *arena,
                  struct error *err)
{
    const char *folder = arena_printf(arena, "%s/%s", all, name);
    cleanup_fd int turn = open_locked(AT_FDCWD, all, LOCK_EX);
    if (turn < 0 || mkdir(folder, 0700) < 0)
        return fail_errno(err, "cannot make %s", folder);
    scratch->folder = folder;
    return (scratch->lock = open_locked(AT_FDCWD, folder, LOCK_EX)) >= 0 ||
           fail_errno(err, "cannot lock %s", folder);
}

/* A tool whose definition has changed must not look new to a new sandbox. */
static bool share_pins(const struct workspace *own, const struct workspace *owner,
                       struct arena *arena, struct error *err)
{
    const char *pins = pins_folder(owner, arena);
    return make_directories(pins, 0700, err) && (symlink(pins, pins_folder(own, arena)) == 0 ||
                                                 fail_errno(err, "cannot link to %s", pins));
}

bool scratch_make(struct scratch *scratch, const struct workspace *owner, const char *name,
                  struct arena *arena, struct error *err)
{
    *scratch = (struct scratch){*owner, .lock = -1};
    scratch_sweep(owner->state_root);
    const char *all = folder_of_all(owner->state_root, arena);
    if (!make_directories(all, 0700, err) || !claim(scratch, all, name, arena, err))
        return false;
    struct workspace *own = &scratch->workspace;
    own->cwd = own->root = arena_printf(arena, "%s/work", scratch->folder);
    own->id = digest_hex(arena, span_of(own->root), strlen(owner->id));
    own->state = arena_printf(arena, "%s/state", scratch->folder);
    return make_directories(own->root, 0700, err) && workspace_create_state(own, err) &&
           share_pins(own, owner, arena, err);
}

void scratch_remove(struct scratch *scratch)
{
    if (scratch->folder)
        remove_tree(scratch->folder);
    close_fd(&scratch->lock);
}
