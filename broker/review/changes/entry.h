/* Reads the entries of a folder that the agent may have shaped, and may be changing. `root` is a
 * descriptor of that folder, and `path` is relative, with "" for the root. No link is followed and
 * no mount is crossed, in any component. */
#pragma once

#include "common/file.h"
#include "common/text/digest.h"

enum {
    /* Past this size a file is not put in a patch, and its version stands in for its hash. */
    MOST_READ_BYTES = 256 << 20,
};

enum entry_kind {
    ENTRY_NONE,
    ENTRY_FILE,
    ENTRY_LINK,
    ENTRY_FOLDER,
    ENTRY_SPECIAL,
};

struct tree_entry {
    enum entry_kind kind;
    mode_t mode;
    uid_t owner;
    gid_t group;
    nlink_t links;
    int64_t size;
    int64_t inode;
    int64_t ctime; /* in nanoseconds, as is the next */
    int64_t mtime;
};

/* Of an entry's contents. */
struct fingerprint {
    bool is_known;
    unsigned char bytes[DIGEST_BYTES];
};

struct tree_entry entry_from(const struct stat *status);
/* A missing one is ENTRY_NONE. */
bool entry_look(int folder, const char *name, struct tree_entry *entry);
bool entry_same_version(const struct tree_entry *a, const struct tree_entry *b);

static inline bool entry_has_contents(const struct tree_entry *entry)
{
    return entry->kind == ENTRY_FILE || entry->kind == ENTRY_LINK;
}

static inline bool entry_is_executable(const struct tree_entry *entry)
{
    return entry->kind == ENTRY_FILE && entry->mode & S_IXUSR;
}

/* For relative paths. A folder is within itself. */
static inline bool path_is_within(const char *path, const char *folder)
{
    return !*folder || (starts_with(path, folder) && strchr("/", path[strlen(folder)]));
}

static inline int64_t nanoseconds_of(struct timespec time)
{
    return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

static inline bool fingerprint_equal(const struct fingerprint *a, const struct fingerprint *b)
{
    return a->is_known && b->is_known && memcmp(a->bytes, b->bytes, DIGEST_BYTES) == 0;
}

/* Each returns a descriptor, or sets errno. Where the modes of the user's own files are in the
 * way, the process enters a user namespace in which they are not. */
int entry_open_folder(int root, struct span path);
int entry_open_folder_to_change(int root, struct span path);
/* Only a regular file. `now` is what it found. */
int entry_open_file(int root, const char *path, struct tree_entry *now);

/* A file's bytes or a link's text. More than MOST_READ_BYTES fails with EFBIG. */
bool entry_read(int root, const char *path, enum entry_kind kind, struct buffer *out,
                struct error *err) MUST_CHECK;
struct fingerprint fingerprint_of(struct span contents);
struct fingerprint fingerprint_of_version(const struct tree_entry *entry);
bool entry_fingerprint(int root, const char *path, const struct tree_entry *entry,
                       struct fingerprint *out, struct error *err) MUST_CHECK;
/* Whether `path` has the same contents under both roots. False if either cannot be read. */
bool entry_same_contents(int one_root, int other_root, const char *path, enum entry_kind kind);
