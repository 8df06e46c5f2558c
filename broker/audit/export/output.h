/* Where an export is written: standard output, or a private file that appears only once it is
 * whole. */
#pragma once

#include <stdio.h>

#include "common/arena.h"

struct output {
    FILE *stream;
    const char *name;  /* for messages */
    const char *path;  /* of the file to put in place, or NULL for a stream */
    const char *draft; /* its name until then */
    bool is_named;     /* whether it has that name yet */
};

/* `path` may be NULL or "-". It refuses a history or a file that belongs to one, and so must come
 * before any is opened: closing a file drops the locks that SQLite has on it. Call output_close
 * even if it fails. */
bool output_open(struct output *output, const char *path, struct arena *arena,
                 struct error *err) MUST_CHECK;
bool output_write(struct output *output, struct span bytes, struct error *err) MUST_CHECK;
bool output_finish(struct output *output, struct error *err) MUST_CHECK;
/* Discards a file that was not finished. */
void output_close(struct output *output);
#define cleanup_output CLEANUP(output_close)
