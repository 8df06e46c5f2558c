/* The format is that of gitformat-index(5), versions 2 to 4. */
#include "broker/git/index.h"

#include <limits.h>
#include <stdint.h>
#include <string.h>
#include <sys/stat.h>

#include "common/memory.h"

enum {
    HEADER_SIZE = 12,
    MODE_OFFSET = 24,
    HASH_OFFSET = 40,
    FLAGS_SIZE = 2,
    ALIGNMENT = 8,
    FLAG_EXTENDED = 0x4000,
    NAME_LENGTH_MASK = 0xfff,
    MODE_GITLINK = 0160000,
    SHA1_SIZE = 20,
    SHA256_SIZE = 32,
    ENTRY_LIMIT = 2 * PATH_MAX,
    WINDOW_SIZE = 64 << 10,
};

/* An index can be large, and reading it through a small window is several times faster. */
struct cursor {
    int fd;
    unsigned char *window;
    off_t end_offset; /* in the file, of `end` */
    bool at_last_window;
    const unsigned char *at;
    const unsigned char *end;
    size_t hash_size;
    bool shares_prefixes;

    /* Of the entry that was read last. */
    bool is_gitlink;
    bool overlong;
    size_t name_size;
    char name[PATH_MAX]; /* cut short if it is longer, and so too long to enter */
};

static uint32_t big_endian(const unsigned char *bytes)
{
    return (uint32_t)bytes[0] << 24 | bytes[1] << 16 | bytes[2] << 8 | bytes[3];
}

/* Makes sure that the window holds a whole entry. */
static bool slide_window(struct cursor *cursor, struct error *err)
{
    if (cursor->at_last_window || cursor->end - cursor->at >= ENTRY_LIMIT)
        return true;
    off_t offset = cursor->end_offset - (cursor->end - cursor->at);
    ssize_t got = pread(cursor->fd, cursor->window, WINDOW_SIZE, offset);
    if (got < 0)
        return fail_errno(err, "read");
    cursor->at = cursor->window;
    cursor->end = cursor->window + got;
    cursor->end_offset = offset + got;
    cursor->at_last_window = got < WINDOW_SIZE;
    return true;
}

/* Shortens the last name to the part that the next one shares. */
static bool drop_unshared(struct cursor *cursor)
{
    for (size_t dropped = 0; cursor->at < cursor->end; dropped = (dropped + 1) << 7) {
        dropped += *cursor->at & 0x7f;
        if (dropped > cursor->name_size)
            return false;
        if (!(*cursor->at++ & 0x80)) {
            cursor->name_size -= dropped;
            return true;
        }
    }
    return false;
}

static bool read_entry(struct cursor *cursor)
{
    const unsigned char *start = cursor->at;
    size_t fixed = HASH_OFFSET + cursor->hash_size + FLAGS_SIZE;
    if ((size_t)(cursor->end - start) < fixed + FLAGS_SIZE)
        return false;
    unsigned flags = start[fixed - 2] << 8 | start[fixed - 1];
    cursor->is_gitlink = (big_endian(start + MODE_OFFSET) & S_IFMT) == MODE_GITLINK;
    cursor->at += fixed + (flags & FLAG_EXTENDED ? FLAGS_SIZE : 0);

    if (!cursor->shares_prefixes)
        cursor->name_size = 0;
    else if (!drop_unshared(cursor))
        return false;
    size_t kept = cursor->name_size;
    size_t left = cursor->end - cursor->at;
    size_t stated = flags & NAME_LENGTH_MASK;
    size_t added =
        stated == NAME_LENGTH_MASK ? strnlen((const char *)cursor->at, left) : stated - kept;
    cursor->overlong =
        stated == NAME_LENGTH_MASK && added + ALIGNMENT > left && !cursor->at_last_window;
    if (added >= left || cursor->overlong)
        return false;
    if (kept < sizeof cursor->name) {
        size_t room = sizeof cursor->name - 1 - kept;
        *(char *)mempcpy(cursor->name + kept, cursor->at, added < room ? added : room) = '\0';
    }
    cursor->name_size += added;

    size_t size = cursor->at - start + added + 1;
    if (!cursor->shares_prefixes)
        size = (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    cursor->at = size < (size_t)(cursor->end - start) ? start + size : cursor->end;
    return true;
}

static bool scan_with_hash(struct git_index_scan *scan, int fd, size_t hash_size, struct error *err)
{
    cleanup_free unsigned char *window = reallocate(NULL, WINDOW_SIZE, 1);
    struct cursor cursor = {
        .fd = fd, .window = window, .at = window, .end = window, .hash_size = hash_size};
    if (!slide_window(&cursor, err))
        return false;
    if (cursor.end - window < HEADER_SIZE || memcmp(window, "DIRC", 4) != 0)
        return true;
    cursor.shares_prefixes = big_endian(window + 4) == 4;
    cursor.at += HEADER_SIZE;

    for (uint32_t left = big_endian(window + 8); left; left--) {
        if (!slide_window(&cursor, err))
            return false;
        if (!read_entry(&cursor))
            break;
        if (!cursor.name[0])
            scan->unnamed |= cursor.is_gitlink;
        else if (cursor.is_gitlink || scan->every_entry)
            scan->visit(cursor.name, scan->context);
    }
    return !cursor.overlong || fail(err, "an entry's name is too long to be a path");
}

bool git_index_scan(struct git_index_scan *scan, int fd, struct error *err)
{
    /* The file does not say which hash it uses, and a path too many does no harm. */
    return scan_with_hash(scan, fd, SHA1_SIZE, err) && scan_with_hash(scan, fd, SHA256_SIZE, err);
}
