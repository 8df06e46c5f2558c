#include "net-gateway/heap.h"

#include <malloc.h>
#include <openssl/crypto.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/libraries.h"

enum {
    LARGE_BYTES = 16 << 10
};

static _Atomic bool is_thrifty; /* the resolver's threads allocate too */

void heap_set_thrifty(bool thrifty)
{
    is_thrifty = thrifty;
}

bool heap_is_thrifty(void)
{
    return is_thrifty;
}

void *heap_allocate(size_t size)
{
    char *block = allocate_for_library(size);
    if (size < LARGE_BYTES || !is_thrifty)
        return block;
    size_t page = getpagesize(), skipped = -(uintptr_t)block % page;
    if (size > skipped)
        madvise(block + skipped, (size - skipped) / page * page, MADV_DONTNEED);
    return block;
}

static void *allocate_for_openssl(size_t size, const char *file, int line)
{
    (void)file, (void)line;
    return heap_allocate(size);
}

void heap_prepare(void)
{
    CRYPTO_set_mem_functions(allocate_for_openssl, NULL, NULL);
    /* Queues come and go at every turn, which should take no system call. */
    mallopt(M_MMAP_THRESHOLD, 1 << 20);
    mallopt(M_TRIM_THRESHOLD, 4 << 20);
}
