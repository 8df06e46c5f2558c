/* Reading and copying upper folders of overlayfs. The agent chose what is in them and may still be
 * changing it, so no link is followed and no pipe is opened. */
#pragma once

#include <sys/stat.h>

#include "common/arena.h"
#include "common/memory.h"

enum {
    LAYER_MOST_DEPTH = 200 /* each level takes up to four descriptors */
};

/* To list a folder, and leave its descriptor alone. */
DIR *layer_list(int folder);
/* Adds its names, which live in `arena`. There are none if `folder` is -1. Sets errno. */
bool layer_add_names(int folder, string_vec *names, struct arena *arena);
/* Sorts them, and drops repeats. */
void layer_sort_names(string_vec *names);
/* Fails if `folder` is -1. */
int layer_open_folder(int folder, const char *name);
/* To read. It fails for all but a regular file, and updates `status`. */
int layer_open_file(int folder, const char *name, struct stat *status);

static inline bool layer_is_whiteout(const struct stat *status)
{
    return S_ISCHR(status->st_mode) && status->st_rdev == 0;
}

/* Whether the folder hides all that the real one has. */
bool layer_is_opaque(int folder);

/* Whether a call failed because the entry is gone, or is no longer of its kind. */
bool layer_has_vanished(int code);

/* Whether the rest of two open files is the same. False if either cannot be read. */
bool layer_read_alike(int one, int other);
/* Fills the empty file `to`. Holes stay holes, so that a copy takes no more room than the agent was
 * allowed. Sets errno. */
bool layer_copy_bytes(int from, int to, off_t size);

/* Whether both folders have a regular file of that name, with the same contents. */
bool layer_has_same_bytes(int folder, int other, const char *name);

/* Copies anything but a folder, with its mode and times, to a name that is free. Sets errno. */
bool layer_copy_entry(int from, const char *name, int to, const char *new_name);

struct layer_copy {
    /* For a copy that will never change: an earlier one to share files with, or "" for none. */
    const char *earlier;
    int64_t files; /* result: all that is not a folder */
    int64_t bytes;
};

/* `to` must not exist. */
bool layer_copy(struct layer_copy *copy, const char *from, const char *to,
                struct error *err) MUST_CHECK;

/* A number that differs once anything in it has changed. */
uint64_t layer_version(const char *path);
