#include "broker/view/private_files.h"

#include <stdio.h>

#include "broker/probe.h"
#include "broker/view/hide.h"
#include "common/clock.h"
#include "common/file.h"
#include "common/messages/protocol.h"
#include "common/path.h"

/* A search costs several times as much as seeing that no folder has changed, so the last one is
 * kept. That misses only a change of mode, and so it is not kept for long. */
#define KEPT_SEARCH "private-files"
enum {
    KEPT_SECONDS = 60,
    MOST_KEPT_BYTES = 4 << 20,
    DEPTH = 16,
};

static const char *const settings_folders[] = {"/etc", "/usr/local/etc"};

static bool is_current(struct reader *kept, struct arena *arena)
{
    int64_t age = clock_microseconds(CLOCK_REALTIME) - reader_int(kept);
    if (age < 0 || age > KEPT_SECONDS * MICROSECONDS_PER_SECOND)
        return false;
    size_t count;
    const char **folders = read_strings(kept, &count, arena);
    cleanup_buffer struct buffer versions = {0};
    for (size_t i = 0; i < count; i++)
        file_add_version(AT_FDCWD, folders[i], &versions);
    return span_equal(reader_bytes(kept), buffer_span(&versions));
}

bool private_files_recall(const char *path, struct string_list *found, struct arena *arena)
{
    cleanup_buffer struct buffer bytes = {0};
    struct error ignored;
    if (!file_read(AT_FDCWD, path, MOST_KEPT_BYTES, &bytes, &ignored))
        return false;
    struct reader kept = reader_copy(&(struct reader){buffer_span(&bytes)}, arena);
    if (!is_current(&kept, arena))
        return false;
    found->items = read_strings(&kept, &found->count, arena);
    return reader_finished(&kept);
}

/* It is not synced: one that is cut short is not recalled. */
static void keep(const char *path, const struct private_search *search)
{
    cleanup_buffer struct buffer bytes = {0};
    buffer_put_int(&bytes, clock_microseconds(CLOCK_REALTIME));
    put_strings(&bytes, search->folders.items, search->folders.count);
    buffer_put_bytes(&bytes, buffer_span(&search->versions));
    put_strings(&bytes, search->found.items, search->found.count);
    const char *temporary = arena_printf(search->arena, "%s.%d", path, getpid());
    struct error ignored;
    if (!file_write(AT_FDCWD, temporary, O_CREAT | O_EXCL, 0600, buffer_span(&bytes), &ignored) ||
        rename(temporary, path) < 0)
        unlink(temporary);
}

static bool find(const struct view *view, struct string_list *found, struct arena *arena,
                 struct error *err)
{
    const char *path = arena_printf(arena, "%s/" KEPT_SEARCH, view->workspace->state_root);
    if (private_files_recall(path, found, arena))
        return true;
    CLEANUP(private_search_free) struct private_search search = {.arena = arena};
    for (size_t i = 0; i < COUNT_OF(settings_folders); i++) {
        if (!private_search_add(&search, settings_folders[i], DEPTH, err))
            return false;
    }
    keep(path, &search);
    found->count = search.found.count;
    found->items = arena_copy(arena, search.found.items, found->count, sizeof *found->items);
    return true;
}

enum granted {
    GRANTED_NOTHING,
    GRANTED_PART,
    GRANTED_ALL,
};

static enum granted granted_of(const struct view *view, const char *path)
{
    const struct plan_mount *around = plan_mount_of(&view->plan, path);
    if (!around || around->kind != MOUNT_READ || string_equal(around->path, path) ||
        path_below(path, view->workspace->root))
        return GRANTED_ALL;
    enum granted granted = GRANTED_NOTHING;
    VEC_EACH (named, &view->plan.granted_to_read) {
        if (path_below(path, *named))
            return GRANTED_ALL;
        granted = path_below(*named, path) ? GRANTED_PART : granted;
    }
    VEC_EACH (mount, &view->plan.mounts)
        granted = path_below(mount->path, path) ? GRANTED_PART : granted;
    return granted;
}

static bool hide_ungranted(struct view *view, const char *path, struct arena *arena,
                           struct error *err)
{
    struct stat status;
    if (probe_lstat(path, &status) < 0 || S_ISLNK(status.st_mode) ||
        probe_access(path, S_ISDIR(status.st_mode) ? X_OK : R_OK) < 0)
        return true;
    enum granted granted = granted_of(view, path);
    if (granted != GRANTED_PART)
        return granted == GRANTED_ALL || view_guard(view, GUARD_HIDE, path, NULL, err);
    cleanup_dir DIR *listing = probe_opendir(path);
    for (const struct dirent *entry; listing && (entry = probe_next_entry(listing));) {
        if (!hide_ungranted(view, arena_printf(arena, "%s/%s", path, entry->d_name), arena, err))
            return false;
    }
    return true;
}

bool private_files_hide(struct view *view, struct error *err)
{
    if (geteuid() == 0 || view->image)
        return true;
    cleanup_arena struct arena arena = {0};
    struct string_list found = {0};
    if (!find(view, &found, &arena, err))
        return false;
    VEC_EACH (path, &found) {
        if (!hide_ungranted(view, *path, &arena, err))
            return false;
    }
    return true;
}

bool private_files_include(const char *path)
{
    struct stat status;
    for (size_t i = 0; i < COUNT_OF(settings_folders); i++) {
        if (path_below(path, settings_folders[i]) && lstat(path, &status) == 0)
            return !(status.st_mode & (S_ISDIR(status.st_mode) ? S_IXOTH : S_IROTH));
    }
    return false;
}
