#include "broker/git/index.h"
#include "common/buffer.h"
#include "tests/unit/check.h"

enum {
    FILE_MODE = 0100644,
    GITLINK_MODE = 0160000,
};

static void add_number(struct buffer *out, uint32_t number, int bytes)
{
    while (bytes--)
        buffer_add_char(out, (char)(number >> 8 * bytes));
}

static void add_zeroes(struct buffer *out, size_t count)
{
    while (count--)
        buffer_add_char(out, 0);
}

static void add_entry(struct buffer *out, int version, size_t hash_size, uint32_t mode,
                      const char *name, size_t shared, size_t dropped)
{
    size_t start = out->size;
    add_zeroes(out, 24);
    add_number(out, mode, 4);
    add_zeroes(out, 12 + hash_size);
    add_number(out, strlen(name) | (version == 3 ? 0x4000 : 0), 2);
    add_zeroes(out, version == 3 ? 2 : 0);
    if (version == 4)
        add_number(out, dropped, 1);
    buffer_add_string(out, name + (version == 4 ? shared : 0));
    add_zeroes(out, version == 4 ? 1 : 8 - (out->size - start) % 8);
}

static void build_index(struct buffer *out, int version, size_t hash_size)
{
    buffer_add_string(out, "DIRC");
    add_number(out, version, 4);
    add_number(out, 3, 4);
    add_entry(out, version, hash_size, FILE_MODE, "lib/a.c", 0, 0);
    add_entry(out, version, hash_size, GITLINK_MODE, "lib/sub", 4, 3);
    add_entry(out, version, hash_size, GITLINK_MODE | 0644, "odd", 0, 7);
    add_zeroes(out, hash_size);
}

static void collect(const char *path, void *found)
{
    buffer_printf(found, "%s ", path);
}

TEST(gitlinks_are_found_in_every_version_and_with_either_hash)
{
    for (int version = 2; version <= 4; version++) {
        for (size_t hash_size = 20; hash_size <= 32; hash_size += 12) {
            cleanup_buffer struct buffer index = {0};
            cleanup_buffer struct buffer found = {0};
            build_index(&index, version, hash_size);
            git_index_scan(buffer_span(&index), false, collect, &found);
            CHECK_STRING(buffer_string(&found), "lib/sub odd ");
        }
    }
}

static void check_length(const char *path, void *limit)
{
    CHECK(strlen(path) < *(size_t *)limit);
}

TEST(a_damaged_index_is_read_within_its_bounds)
{
    uint64_t seed = 1;
    for (int round = 0; round < 20000; round++) {
        cleanup_buffer struct buffer index = {0};
        build_index(&index, 2 + round % 3, 20);
        for (int flips = 0; flips < 4; flips++)
            index.data[check_random(&seed, index.size)] = (char)check_random(&seed, 256);
        size_t size = 1 + check_random(&seed, index.size);
        cleanup_free char *exact = memcpy(allocate(size), index.data, size);
        git_index_scan((struct span){exact, size}, true, check_length, &size);
    }
}
