#include "vm/host/huge_pages.h"

#include <errno.h>
#include <linux/mman.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>

enum {
    HUGE_BYTES = 2 << 20,
    KERNEL_ADDRESS = 16 << 20,
    PAGE_RECORDS_SHARE = 64,    /* the kernel describes each page in 64 bytes */
    TOP_TABLES_BYTES = 6 << 20, /* the initramfs and the first hash tables */
};

/* Linux gives a file in memory small pages unless asked in this way, which takes a mapping that is
 * aligned as the file is, and a page in each stretch. */
static void make_huge(int memory, char *aligned, int64_t start, int64_t end)
{
    for (int64_t at = roundup(start, HUGE_BYTES); at + HUGE_BYTES <= end; at += HUGE_BYTES) {
        if (mmap(aligned, HUGE_BYTES, PROT_READ, MAP_SHARED | MAP_FIXED, memory, at) != aligned ||
            madvise(aligned, 1, MADV_POPULATE_READ) < 0 ||
            (madvise(aligned, HUGE_BYTES, MADV_COLLAPSE) < 0 && errno != EAGAIN))
            return;
    }
}

/* The kernel, its zeroed data and its first allocations take about twice the size of its file. */
void huge_pages_for_boot(int memory, int64_t memory_bytes, int kernel)
{
    struct stat file;
    if (fstat(kernel, &file) < 0)
        return;
    char *room = mmap(NULL, 2 * HUGE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room == MAP_FAILED)
        return;
    char *aligned = room + -(uintptr_t)room % HUGE_BYTES;
    int64_t top = memory_bytes - memory_bytes / PAGE_RECORDS_SHARE - TOP_TABLES_BYTES;
    make_huge(memory, aligned, KERNEL_ADDRESS, MIN(KERNEL_ADDRESS + 2 * file.st_size, top));
    make_huge(memory, aligned, top, memory_bytes);
    munmap(room, 2 * HUGE_BYTES);
}
