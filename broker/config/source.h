/* Reading the files that a configuration is made of. */
#pragma once

#include "broker/workspace.h"

struct source {
    const char *path;     /* absolute, as it was named */
    const char *name;     /* for messages: short, and safe for a terminal */
    const char *location; /* where links led when it was read; NULL for a pipe */
    struct span text;
};

enum source_kinds {
    FILES_ONLY, /* a pipe or a device is refused without being opened */
    FILES_AND_PIPES,
};

/* Sets the path and the name even if it fails. */
bool source_read(struct source *source, const struct workspace *workspace, const char *path,
                 enum source_kinds kinds, size_t limit, struct arena *arena,
                 struct error *err) MUST_CHECK;

/* Relative to the workspace where it is inside, and safe for a terminal. */
const char *source_name(const struct workspace *workspace, const char *path, struct arena *arena);
