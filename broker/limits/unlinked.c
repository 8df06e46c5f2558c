#include "broker/limits/unlinked.h"

#include <linux/magic.h>
#include <stdio.h>
#include <sys/sysmacros.h>

#include "common/file.h"
#include "common/order.h"
#include "shell-shim/process/inspect.h"

struct kin {
    pid_t pid, parent;
};

typedef VEC(struct kin) kin_list; /* by pid, as /proc lists them */

static void list_processes(kin_list *kindred)
{
    cleanup_dir DIR *processes = opendir("/proc");
    for (struct dirent *entry; processes && (entry = readdir(processes));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0)
            vec_push(kindred, (struct kin){pid, (pid_t)proc_status(pid, "PPid")});
    }
}

static int compare_pid(const void *pid, const void *kin)
{
    return *(const pid_t *)pid - ((const struct kin *)kin)->pid;
}

/* Ids that were used again during the listing could make a circle. */
static bool descends(const kin_list *kindred, const struct kin *kin, pid_t root)
{
    for (size_t steps = 0; kin && kin->pid != root && steps < kindred->count; steps++)
        kin = bsearch(&kin->parent, kindred->items, kindred->count, sizeof *kin, compare_pid);
    return kin && kin->pid == root;
}

/* Takes `fd`, which may be -1. */
static void add_if_unlinked(int fd, unsigned mask, struct unlinked_files *found)
{
    cleanup_fd int owned = fd;
    struct statx file;
    if (statx(owned, "", AT_EMPTY_PATH, mask, &file) < 0 || !S_ISREG(file.stx_mode) ||
        file.stx_nlink)
        return;
    vec_push(&found->all, file);
    if (is_on_file_system(owned, OVERLAYFS_SUPER_MAGIC))
        vec_push(&found->overlay_devices, makedev(file.stx_dev_major, file.stx_dev_minor));
}

/* A process that has made itself undumpable closes `fd` to all but root. */
static void add_open(pid_t pid, unsigned mask, struct unlinked_files *found)
{
    cleanup_dir DIR *links = opendir(proc_path(pid, "fd").text);
    cleanup_dir DIR *numbers = links ? NULL : opendir(proc_path(pid, "fdinfo").text);
    for (struct dirent *entry; (links || numbers) && (entry = readdir(links ?: numbers));) {
        const char *number = entry->d_name;
        if (number[0] != '.')
            add_if_unlinked(links ? openat(dirfd(links), number, O_PATH | O_CLOEXEC)
                                  : proc_take_fd(pid, (int)strtol(number, NULL, 10)),
                            mask, found);
    }
}

/* Only root may follow `map_files`, so the size of a mapping stands in for that of its file. */
static void add_mapped(pid_t pid, struct unlinked_files *found)
{
    FILE *maps = fopen(proc_path(pid, "maps").text, "re");
    cleanup_free char *line = NULL;
    for (size_t size = 0; maps && getline(&line, &size, maps) > 0;) {
        unsigned long long start, end, inode;
        char modes[5];
        struct statx file = {.stx_mask = STATX_BTIME, .stx_btime = {INT64_MAX}};
        // NOLINTNEXTLINE(cert-err34-c): the kernel writes these numbers
        if (sscanf(line, "%llx-%llx %4s %*x %x:%x %llu", &start, &end, modes, &file.stx_dev_major,
                   &file.stx_dev_minor, &inode) != 6 ||
            !string_equal(modes, "rw-s") || !strstr(line, " (deleted)\n"))
            continue;
        file.stx_ino = inode;
        file.stx_blocks = (end - start) / S_BLKSIZE;
        vec_push(&found->all, file);
    }
    if (maps)
        fclose(maps);
}

static int compare_identity(const struct statx *a, const struct statx *b)
{
    const uint64_t first[] = {a->stx_ino, a->stx_dev_major, a->stx_dev_minor};
    const uint64_t second[] = {b->stx_ino, b->stx_dev_major, b->stx_dev_minor};
    return memcmp(first, second, sizeof first);
}

/* Of the entries for one file, those from statx come first, and then the largest mapping. */
static int compare_files(const void *first, const void *second)
{
    const struct statx *a = first, *b = second;
    int order = compare_identity(a, b) ?: S_ISREG(b->stx_mode) - S_ISREG(a->stx_mode);
    return order ?: ORDER(b->stx_blocks, a->stx_blocks);
}

static void drop_repeats(struct unlinked_files *found)
{
    struct statx *files = found->all.items;
    if (!files)
        return;
    qsort(files, found->all.count, sizeof *files, compare_files);
    size_t kept = 1;
    for (size_t i = 1; i < found->all.count; i++) {
        if (compare_identity(&files[kept - 1], &files[i]))
            files[kept++] = files[i];
    }
    found->all.count = kept;
}

void unlinked_find(pid_t root, unsigned mask, struct unlinked_files *found)
{
    cleanup_vec kin_list kindred = {0};
    list_processes(&kindred);
    VEC_EACH (kin, &kindred) {
        if (!descends(&kindred, kin, root))
            continue;
        add_open(kin->pid, mask | STATX_TYPE | STATX_NLINK | STATX_INO, found);
        add_mapped(kin->pid, found);
    }
    drop_repeats(found);
}
