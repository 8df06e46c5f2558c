/* Which program a new image is: the file that runs, and the name under which it is installed. */
#pragma once

#include <sys/stat.h>

#include "common/messages/protocol.h"
#include "shell-shim/exec/image.h"
#include "shell-shim/plan.h"

/* Set `plan` and zero the rest. */
struct identifier {
    const struct plan *plan;
    /* Binaries that were run by a path which the sandbox cannot change, by a hash of that path. */
    struct known_binary {
        struct arena arena;
        const char *exec_path;
        const char *path;
        const char *entry;
        struct stat status;
    } known[32];
};

/* Fills the request's path, installed_as, called_as, cwd, argv, argc and interpreter. */
bool identify_image(struct identifier *identifier, struct image *image,
                    struct exec_request *request, struct arena *arena,
                    struct error *err) MUST_CHECK;

/* Fills path, installed_as and called_as as they were when this path last ran, if it is known. */
bool identify_known(struct identifier *identifier, const char *exec_path,
                    struct exec_request *request);

/* The same fields as identify_image, for an exec of `path` that is not made. Its `cwd`, `argv` and
 * `argc` are set already. False if `path` is no file. */
bool identify_imagined(const struct plan *plan, const char *path, struct exec_request *request,
                       struct arena *arena);
