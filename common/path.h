/* Path names. Unless a function says otherwise, they are absolute and have no ".", ".." or "//". */
#pragma once

#include <limits.h>

#include "common/arena.h"

/* Returns the rest of `path` below `folder` ("" for the folder itself), or NULL if it is outside.
 */
const char *path_below(const char *path, const char *folder);
/* The last component of any path. */
const char *path_name(const char *path);
/* What comes before that, with its final slash. */
struct span path_folder(const char *path);
char *path_parent(struct arena *arena, const char *path);
/* Any `path`, taken from `base` if it is relative, with "." and ".." removed without looking at the
 * file system. */
char *path_absolute(struct arena *arena, const char *base, const char *path);
/* The same, with a first component of "~" standing for `home`. */
char *path_expand(struct arena *arena, const char *base, const char *home, const char *path);

/* As rules see it: "." or "./x" in the workspace, "~/x" in home, else as it is. */
const char *path_spell(struct arena *arena, const char *path, const char *workspace,
                       const char *home);

/* The places where execvp looks for `name`, given the value of PATH in `folders`. A name with a
 * slash is its own only place, and an empty folder is ".". */
struct path_search {
    const char *folders; /* those that are left, or NULL */
    const char *name;
};

/* NULL after the last. It may be relative. */
const char *path_search_next(struct path_search *search, struct arena *arena);
/* The first that is an executable file, or NULL. A relative one is looked for in `base`, but
 * returned as it is. */
const char *path_find_program(struct arena *arena, const char *base, const char *folders,
                              const char *name);

/* Told of each directory entry that resolving a path depends on, in order. `entry` has no link
 * before its last component. `link` is the text of a symbolic link, else NULL. `last` is set when
 * nothing follows the entry in the path that is being resolved. */
struct path_step {
    const char *entry;
    const char *link;
    bool last;
};

struct path_walk {
    void (*visit)(const struct path_step *step, void *context); /* may be NULL */
    void *context;
    const char *root;        /* if set, the folder that stands for /, also in links and results */
    int proc_self;           /* if not 0, the process that /proc/self stands for */
    bool missing;            /* result: the path does not exist, and was finished lexically */
    char resolved[PATH_MAX]; /* result */
};

/* As realpath, for any `path`, taken from the already resolved `base` if it is relative. */
bool path_resolve(struct path_walk *walk, const char *base, const char *path,
                  struct error *err) MUST_CHECK;

/* Spares path_resolve from asking about the same folders again and again. Until it is switched off,
 * the calling thread takes an entry that it has found to be no link to stay so. Only for a step
 * that is over in a moment, and removes or renames nothing. */
void path_remember(bool is_on);
