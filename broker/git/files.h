/* File operations for places that the agent controls. None follows a link: another session may be
 * running there, and could put one in the way at any moment. */
#pragma once

#include "common/file.h"
#include "common/path.h"

/* Opens a resolved path for the *at calls. Gives the owner back full access, without which the
 * agent could keep a file from being repaired while git still reads it. A folder that git cannot
 * enter is left so, or something that was passed over would come to life. */
int git_open_folder(const char *path, struct error *err);
/* The same, to be listed with next_entry, which skips "." and "..". */
DIR *git_list_folder(const char *path, struct error *err);

/* Opens a regular file that has no other name, and reads it. Returns the descriptor. */
int git_open_plain(int folder, const char *name, int flags, size_t limit, struct buffer *out,
                   struct error *err);

/* Each picks an unused name beside the entry `path`, and returns its path. The first renames the
 * entry to it; the second writes `text` there. */
const char *git_set_aside(struct arena *arena, const char *path, struct error *err);
const char *git_keep_beside(struct arena *arena, const char *path, struct span text,
                            struct error *err);
/* Fails if `path` exists. */
bool git_create_file(const char *path, struct span text, struct error *err) MUST_CHECK;

/* Removes as much as it can. */
void git_remove_tree(int parent, const char *name);
