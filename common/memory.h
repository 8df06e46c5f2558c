/* Allocation, cleanup attributes and growable arrays. Running out of memory ends the process with
 * EXIT_WEIR_FAILED, which denies: a sandbox does not outlive its broker or its shim. */
#pragma once

#include <dirent.h>
#include <errno.h>
#include <stddef.h>
#include <stdlib.h>
#include <unistd.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)(((char *)(pointer)) - offsetof(type, member)))
#define CLEANUP(function) __attribute__((cleanup(function)))

extern int status_when_out_of_memory; /* for a process whose parent takes another as a denial */

void *allocate(size_t size) __attribute__((malloc, returns_nonnull)); /* zeroed */
void *reallocate(void *old, size_t count, size_t size) __attribute__((returns_nonnull));
char *copy_string(const char *string) __attribute__((malloc, returns_nonnull));

static inline void free_pointer(void *address)
{
    free(*(void **)address);
}

static inline void close_fd(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

static inline void close_dir(DIR **dir)
{
    if (*dir)
        closedir(*dir);
}

#define cleanup_free CLEANUP(free_pointer)
#define cleanup_fd CLEANUP(close_fd)
#define cleanup_dir CLEANUP(close_dir)

/* Hand over what a cleanup attribute would otherwise release. */
#define take_pointer(address)                       \
    ({                                              \
        __typeof__(*(address)) taken_ = *(address); \
        *(address) = NULL;                          \
        taken_;                                     \
    })

static inline int take_fd(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}

/* A growable array on the heap. All zeroes is empty. */
#define VEC(type)        \
    struct {             \
        type *items;     \
        size_t count;    \
        size_t capacity; \
    }

typedef VEC(const char *) string_vec;

#define vec_push(vec, ...)                                                                  \
    do {                                                                                    \
        if ((vec)->count == (vec)->capacity) {                                              \
            (vec)->capacity = (vec)->capacity ? 2 * (vec)->capacity : 8;                    \
            (vec)->items = reallocate((vec)->items, (vec)->capacity, sizeof *(vec)->items); \
        }                                                                                   \
        (vec)->items[(vec)->count] = (__VA_ARGS__);                                         \
        (vec)->count++;                                                                     \
    } while (0)

/* Removes an item by moving the last one into its place. */
#define vec_remove(vec, item) (*(item) = (vec)->items[--(vec)->count])

// NOLINTBEGIN(bugprone-macro-parentheses): `item` is a declarator
#define VEC_EACH(item, vec) \
    for (__auto_type item = (vec)->items; item && item < (vec)->items + (vec)->count; item++)
// NOLINTEND(bugprone-macro-parentheses)

/* `items` comes first, so the cleanup for pointers fits. */
#define cleanup_vec cleanup_free
