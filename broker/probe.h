/* Looks at files whose failure is taken to mean that there is nothing to protect. Each works as the
 * call in its name. If it fails because the machine is at fault, it also notes that, and whoever
 * relies on the answers must ask probes_were_sound first. For the main thread only. */
#pragma once

#include "common/file.h"
#include "common/path.h"

int probe_stat(const char *path, struct stat *status);
int probe_lstat(const char *path, struct stat *status);
int probe_access(const char *path, int mode);
DIR *probe_opendir(const char *path);
const struct dirent *probe_next_entry(DIR *listing);
bool probe_file_read(const char *path, size_t limit, struct buffer *out);
bool probe_path_resolve(struct path_walk *walk, const char *base, const char *path);
/* For any other look, which has failed with that errno. */
void probe_failed(int code, const char *path);

/* Fails with the first fault since it was last called. */
bool probes_were_sound(struct error *err) MUST_CHECK;
