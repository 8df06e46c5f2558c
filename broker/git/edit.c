#include "broker/git/edit.h"

#include "broker/git/files.h"

enum {
    LOCK_ATTEMPTS = 100,
    LOCK_PAUSE_MICROSECONDS = 10000,
    KEY_LIST_LIMIT = 600,
};

/* Git holds the lock for a moment. One that stays was left behind, perhaps by the agent to keep the
 * file from being repaired, so the edit goes ahead without it. */
static void take_lock(struct git_edit *edit, const char *name)
{
    for (int attempt = 0; attempt < LOCK_ATTEMPTS; attempt++) {
        cleanup_fd int fd =
            openat(edit->folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        if (fd >= 0)
            edit->lock = name;
        if (fd >= 0 || errno != EEXIST)
            return;
        usleep(LOCK_PAUSE_MICROSECONDS);
    }
}

bool git_edit_open(struct git_edit *edit, struct arena *arena, const char *path, struct error *err)
{
    *edit = (struct git_edit){{arena}, git_open_folder(path_parent(arena, path), err), -1};
    if (edit->folder < 0)
        return false;
    take_lock(edit, arena_printf(arena, "%s.lock", path_name(path)));
    cleanup_buffer struct buffer text = {0};
    edit->file =
        git_open_plain(edit->folder, path_name(path), O_RDWR, GIT_CONFIG_LIMIT, &text, err);
    return edit->file >= 0 && git_config_parse(&edit->config, buffer_span(&text), err);
}

bool git_edit_save(const struct git_edit *edit, struct error *err)
{
    cleanup_buffer struct buffer text = {0};
    git_config_render(&edit->config, &text);
    /* A full disk should refuse the edit, not cut it short. */
    if (fallocate(edit->file, FALLOC_FL_KEEP_SIZE, 0, (off_t)text.size + 1) < 0 && errno == ENOSPC)
        return fail_errno(err, "cannot write it");
    if (lseek(edit->file, 0, SEEK_SET) < 0)
        return fail_errno(err, "cannot write it");
    return fd_write_all(edit->file, buffer_span(&text), err) &&
           (ftruncate(edit->file, (off_t)text.size) == 0 || fail_errno(err, "cannot shorten it"));
}

void git_edit_close(struct git_edit *edit)
{
    if (edit->lock)
        unlinkat(edit->folder, edit->lock, 0);
    close_fd(&edit->file);
    close_fd(&edit->folder);
}

void git_name_key(struct buffer *list, const char *key)
{
    if (list->size > KEY_LIST_LIMIT)
        return;
    buffer_printf(list, "%s%.200s", list->size ? ", " : "", key);
    if (list->size > KEY_LIST_LIMIT)
        buffer_add_string(list, ", ...");
}
