#include <sys/mman.h>

#include "broker/git/index.h"
#include "common/file.h"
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

/* `files` entries named `name`, then two gitlinks. */
static void build_index(struct buffer *out, int version, size_t hash_size, size_t files,
                        const char *name)
{
    buffer_add_string(out, "DIRC");
    add_number(out, version, 4);
    add_number(out, files + 2, 4);
    for (size_t i = 0; i < files; i++)
        add_entry(out, version, hash_size, FILE_MODE, name, i ? strlen(name) : 0, 0);
    add_entry(out, version, hash_size, GITLINK_MODE, "lib/sub", 4, 3);
    add_entry(out, version, hash_size, GITLINK_MODE | 0644, "odd", 0, 7);
    add_zeroes(out, hash_size);
}

static void collect(const char *path, void *found)
{
    buffer_printf(found, "%s ", path);
}

static bool scan(struct span index, struct buffer *found, struct error *err)
{
    cleanup_fd int fd = memfd_create("index", 0);
    CHECK_OK(fd_write_all(fd, index, err), *err);
    return git_index_scan(&(struct git_index_scan){collect, found}, fd, err);
}

TEST(gitlinks_are_found_in_large_indexes_of_every_version_and_hash)
{
    for (int version = 2; version <= 4; version++) {
        for (size_t hash_size = 20; hash_size <= 32; hash_size += 12) {
            cleanup_buffer struct buffer index = {0};
            cleanup_buffer struct buffer found = {0};
            struct error err;
            build_index(&index, version, hash_size, 5000, "lib/a.c");
            CHECK_OK(scan(buffer_span(&index), &found, &err), err);
            CHECK_STRING(buffer_string(&found), "lib/sub odd ");
        }
    }
}

TEST(an_enormous_name_does_not_silently_hide_what_follows)
{
    cleanup_buffer struct buffer name = {0};
    cleanup_buffer struct buffer index = {0};
    cleanup_buffer struct buffer found = {0};
    buffer_printf(&name, "%0*d", 0x20fff, 0);
    build_index(&index, 2, 20, 1, name.data);
    struct error err;
    CHECK(!scan(buffer_span(&index), &found, &err));
    CHECK_CONTAINS(err.message, "too long");
}

TEST(a_damaged_index_is_no_error)
{
    uint64_t seed = 1;
    for (int round = 0; round < 5000; round++) {
        cleanup_buffer struct buffer index = {0};
        cleanup_buffer struct buffer found = {0};
        build_index(&index, 2 + round % 3, 20, 1, "lib/a.c");
        for (int flips = 0; flips < 4; flips++)
            index.data[check_random(&seed, index.size)] = (char)check_random(&seed, 256);
        struct error err;
        CHECK_OK(scan((struct span){index.data, check_random(&seed, index.size)}, &found, &err),
                 err);
    }
}
