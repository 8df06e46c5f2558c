/* For a fuzzer that is linked with --wrap=file_read: every file holds `served`. */
#pragma once

#include <stdio.h>

#include "common/file.h"
#include "common/path.h"
#include "tests/fuzz/require.h"

static struct span served;

/* With no room to spare, so that a read past its end is noticed. */
static inline bool serve(struct buffer *out)
{
    buffer_add(out, served.data, served.size);
    out->data = realloc(out->data, out->capacity = out->size + 1);
    out->data[out->size] = '\0';
    return true;
}

__typeof__(file_read) __wrap_file_read;

bool __wrap_file_read(int dir, const char *path, size_t limit, struct buffer *out,
                      struct error *err)
{
    (void)dir, (void)path;
    return served.size <= limit ? serve(out) : fail(err, "it is too large");
}

static inline const char *scratch_folder(void);

static inline void remove_scratch_folder(void)
{
    remove_tree(scratch_folder());
}

/* For what a parser opens by itself. It lasts until the exit. */
static inline const char *scratch_folder(void)
{
    static char *path;
    require(path || (asprintf(&path, "%s/weir-fuzz-XXXXXX", getenv("TMPDIR") ?: "/tmp") > 0 &&
                     mkdtemp(path) && atexit(remove_scratch_folder) == 0));
    return path;
}

static inline const char *scratch_entry(const char *name, struct arena *arena)
{
    return path_absolute(arena, scratch_folder(), name);
}

static inline void put_file(const char *folder, const char *name, struct span bytes,
                            struct arena *arena)
{
    const char *path = path_absolute(arena, folder, name);
    struct error err;
    require(make_directories(path_parent(arena, path), 0700, &err) &&
            file_write(AT_FDCWD, path, O_CREAT | O_TRUNC, 0700, bytes, &err));
}
