/* Whole-file reads and writes. `dir` is a directory descriptor or AT_FDCWD. */
#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include "common/arena.h"
#include "common/buffer.h"

/* Appends everything up to end of file. More than `limit` bytes fails with EFBIG. */
bool fd_read_all(int fd, size_t limit, struct buffer *out, struct error *err) MUST_CHECK;
bool fd_write_all(int fd, struct span bytes, struct error *err) MUST_CHECK;

/* Reads regular files only, so that a pipe put in a file's place cannot stall the caller. */
bool file_read(int dir, const char *path, size_t limit, struct buffer *out,
               struct error *err) MUST_CHECK;
/* The same, for the result of opening `path` with O_NONBLOCK, which may be -1. */
bool file_read_opened(int fd, const char *path, size_t limit, struct buffer *out,
                      struct error *err) MUST_CHECK;
/* Appends text that differs from one boot to the next. */
bool file_read_boot_id(struct buffer *out, struct error *err) MUST_CHECK;
/* Opens with O_WRONLY and `flags`, and writes. */
bool file_write(int dir, const char *path, int flags, mode_t mode, struct span bytes,
                struct error *err) MUST_CHECK;
/* Readers see the old contents or the new, never a part. */
bool file_replace(const char *path, mode_t mode, struct span bytes, struct error *err) MUST_CHECK;

/* As readdir, without "." and "..". At the end, errno is 0. */
const struct dirent *next_entry(DIR *listing);
/* The same, for only its name. */
const char *next_name(DIR *listing);
/* NULL, with errno set, if it is no symbolic link. */
const char *link_text(int dir, const char *path, struct arena *arena);
bool is_regular_file(const char *path);
/* `magic` is one of <linux/magic.h>. */
bool is_on_file_system(int fd, long magic);

/* Opens a folder, but not by a link, and takes flock's lock `how` on it. Sets errno. */
int open_locked(int dir, const char *path, int how);

/* As `mkdir -p`. */
bool make_directories(const char *path, mode_t mode, struct error *err) MUST_CHECK;

/* As `rm -rf`, for a folder that nothing else is changing, whatever its depth and modes. */
void remove_tree(const char *path);
/* The same without changing a mode, which makes it safe while another program puts links there. */
void remove_tree_as_is(int dir, const char *name);

/* Points stdin and stdout at /dev/null, but for those whose bit is set in `keep`, so that a pipe
 * closes as soon as the command closes its end. */
bool release_standard_streams(unsigned keep, struct error *err) MUST_CHECK;

/* Adds bytes that differ once the file has been changed or replaced. An empty `path` is `dir`
 * itself. Returns false, having added zeroes, if there is no such file. */
bool file_add_version(int dir, const char *path, struct buffer *out);

static inline bool same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}
