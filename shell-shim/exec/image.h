/* A new program, stopped between its exec and its first instruction. Its memory was written by the
 * kernel and is shared with nothing, so what is read here is what will run. */
#pragma once

#include <sys/types.h>

#include "common/arena.h"
#include "common/buffer.h"

struct image {
    pid_t pid;
    uint64_t stack_pointer;
    size_t
        vector_bytes; /* of argc, argv, the environment and the auxiliary vector, which it is at */
    struct buffer stack; /* a copy, from there up; the strings below point into it */
    const char **argv;
    size_t argc;
    const char **env;      /* ends with NULL */
    const char *exec_path; /* as it was given to exec */
};

bool image_read(struct image *image, pid_t pid, struct arena *arena, struct error *err) MUST_CHECK;
void image_free(struct image *image);
#define cleanup_image CLEANUP(image_free)

/* NULL if it is not set. */
const char *image_getenv(const struct image *image, const char *name);

/* Changes one argument, in the process and in `image`, which keeps the pointer `value`. */
bool image_set_argument(struct image *image, size_t index, const char *value,
                        struct error *err) MUST_CHECK;

/* Makes a stopped new program print `message` on its stderr and exit with EXIT_REFUSED in place of
 * running. Returns false if that is not possible. */
bool image_replace_with_refusal(pid_t pid, struct span message);
/* At a system call stop of such a process: whether the refusal could have made the call. */
bool image_is_refusing(pid_t pid);
