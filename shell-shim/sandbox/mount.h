/* Opens and mounts that follow no symbolic link. They return -1 or false and set errno. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/mount.h>
#include <sys/types.h>

/* As openat. */
int open_directly(int folder, const char *path, int flags, mode_t mode);
/* Opens with O_PATH. An absolute `path` is taken from `root` as well. */
int open_without_links(int root, const char *path);

/* A detached copy of the mounts at `name` in `dir` ("" for `dir` itself), with `attributes` added.
 */
int mount_copy(int dir, const char *name, uint64_t attributes);
/* A detached new file system. `options` holds pairs of a name and its value, and ends with NULL. */
int mount_new(const char *type, const char *const *options, uint64_t attributes);
/* A detached /proc of the caller's PID namespace. */
int mount_new_proc(uint64_t attributes);
/* Attaches a detached mount over `name` in `dir`. */
bool mount_attach(int tree, int dir, const char *name);
/* Mounts a copy of what is at `source` over `name`. */
bool mount_bind(int source_dir, const char *source, int dir, const char *name, uint64_t attributes);
