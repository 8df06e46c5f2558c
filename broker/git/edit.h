/* Changes one of the host's configuration files, under the lock that git uses. */
#pragma once

#include "broker/git/config.h"

struct git_edit {
    struct git_config config;
    int folder;
    int file;
    const char *lock; /* its name in `folder`, if we hold it */
};

/* `path` is resolved. Call git_edit_close whatever the result. */
bool git_edit_open(struct git_edit *edit, struct arena *arena, const char *path,
                   struct error *err) MUST_CHECK;
/* Writes in place: a rename would take the file from under another session's guard. */
bool git_edit_save(const struct git_edit *edit, struct error *err) MUST_CHECK;
void git_edit_close(struct git_edit *edit);

/* Adds `key` to a list for a message, which names only the first few. */
void git_name_key(struct buffer *list, const char *key);
