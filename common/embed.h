/* Files that are part of the program. */
#pragma once

#include "common/span.h"

/* Builds the file at `path`, from the top of the source tree, into the program, and defines
 * `struct span name(void)` to return it. A NUL follows the bytes. */
#define EMBED_FILE(name, path)                                                         \
    __asm__(".pushsection .rodata\n" #name "_start:\n.incbin \"" path "\"\n" #name     \
            "_end:\n.byte 0\n.popsection");                                            \
    extern const char name##_start[] __attribute__((visibility("hidden")));            \
    extern const char name##_end[] __attribute__((visibility("hidden")));              \
    static inline struct span name(void)                                               \
    {                                                                                  \
        return (struct span){name##_start, (size_t)name##_end - (size_t)name##_start}; \
    }
