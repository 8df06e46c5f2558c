/* The format is that of gitformat-index(5), versions 2 to 4. */
#include "broker/git/index.h"

#include <limits.h>
#include <stdint.h>
#include <sys/stat.h>

enum {
    HEADER_SIZE = 12,
    MODE_OFFSET = 24,
    HASH_OFFSET = 40,
    FLAGS_SIZE = 2,
    FLAG_EXTENDED = 0x4000,
    NAME_LENGTH_MASK = 0xfff,
    MODE_GITLINK = 0160000,
    SHA1_SIZE = 20,
    SHA256_SIZE = 32,
};

struct cursor {
    const unsigned char *at;
    const unsigned char *end;
    size_t hash_size;
    bool shares_prefixes;

    /* Of the entry that was read last. */
    bool is_gitlink;
    size_t name_size;
    char name[PATH_MAX]; /* cut short if it is longer, and so too long to enter */
};

static uint32_t big_endian(const unsigned char *bytes)
{
    return (uint32_t)bytes[0] << 24 | bytes[1] << 16 | bytes[2] << 8 | bytes[3];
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
    if (added >= left)
        return false;
    if (kept < sizeof cursor->name) {
        size_t room = sizeof cursor->name - 1 - kept;
        *(char *)mempcpy(cursor->name + kept, cursor->at, added < room ? added : room) = '\0';
    }
    cursor->name_size += added;

    size_t size = cursor->at - start + added + 1;
    if (!cursor->shares_prefixes)
        size = (size + 7) & ~(size_t)7;
    cursor->at = size < (size_t)(cursor->end - start) ? start + size : cursor->end;
    return true;
}

bool git_index_scan(struct span index, bool every_entry,
                    void (*visit)(const char *path, void *context), void *context)
{
    const unsigned char *bytes = (const unsigned char *)index.data;
    if (index.size < HEADER_SIZE || memcmp(bytes, "DIRC", 4) != 0)
        return false;

    /* The file does not say which hash it uses, and a path too many does no harm. */
    bool unnamed = false;
    for (size_t hash = SHA1_SIZE; hash <= SHA256_SIZE; hash += SHA256_SIZE - SHA1_SIZE) {
        struct cursor cursor = {bytes + HEADER_SIZE, bytes + index.size, hash,
                                big_endian(bytes + 4) == 4};
        for (uint32_t left = big_endian(bytes + 8); left && read_entry(&cursor); left--) {
            if (!cursor.name[0])
                unnamed |= cursor.is_gitlink;
            else if (cursor.is_gitlink || every_entry)
                visit(cursor.name, context);
        }
    }
    return unnamed;
}
