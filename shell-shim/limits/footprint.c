#include "shell-shim/limits/footprint.h"

#include <linux/kcmp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>

#include "common/file.h"
#include "shell-shim/process/inspect.h"
#include "shell-shim/process/procfs.h"

typedef VEC(ino_t) inode_vec;

static int64_t bytes_at(struct buffer *text, const char *key)
{
    return proc_bytes(proc_value(text, key) ?: "0");
}

/* Leaves that thread's status. Returns 0 if there is none, as for a zombie. */
static pid_t find_thread_with_memory(pid_t pid, struct buffer *status)
{
    if (!proc_read(pid, "status", status))
        return 0;
    if (proc_value(status, "RssAnon"))
        return pid;
    cleanup_dir DIR *threads = opendir(proc_path(pid, "task").text);
    for (pid_t thread; (thread = proc_next_id(threads));) {
        if (thread != pid && proc_read(thread, "status", status) && proc_value(status, "RssAnon"))
            return thread;
    }
    return 0;
}

static bool is_dying(struct buffer *status)
{
    return proc_signals(status, "ShdPnd") & 1U << (SIGKILL - 1);
}

static bool has_inode(const inode_vec *inodes, ino_t wanted)
{
    VEC_EACH (inode, inodes) {
        if (*inode == wanted)
            return true;
    }
    return false;
}

/* Of those that it has open and that are not in `seen`. They need not be mapped. */
static int64_t count_memfds(pid_t thread, inode_vec *seen)
{
    int64_t bytes = 0;
    cleanup_dir DIR *fds = opendir(proc_path(thread, "fd").text);
    for (const char *name; fds && (name = next_name(fds));) {
        char start[sizeof "/memfd:"] = "";
        struct stat file;
        if (readlinkat(dirfd(fds), name, start, sizeof start - 1) > 0 &&
            string_equal(start, "/memfd:") && fstatat(dirfd(fds), name, &file, 0) == 0 &&
            file.st_blocks && !has_inode(seen, file.st_ino)) {
            vec_push(seen, file.st_ino);
            bytes += file.st_blocks * S_BLKSIZE;
        }
    }
    return bytes;
}

/* Going through every descriptor is slow, and memfds cannot grow unless the host's total does. */
static void recount_memfds(struct footprint *footprint, int64_t slack)
{
    struct sysinfo host = {0};
    sysinfo(&host);
    int64_t shared = (int64_t)(host.sharedram + host.totalswap - host.freeswap) * host.mem_unit;
    if (llabs(shared - footprint->host_shared_bytes) <= slack)
        return;
    cleanup_vec inode_vec seen = {0};
    footprint->host_shared_bytes = shared;
    footprint->memfd_bytes = 0;
    VEC_EACH (holder, &footprint->holders)
        footprint->memfd_bytes += count_memfds(holder->thread, &seen);
}

int64_t footprint_estimate(struct footprint *footprint, const pid_vec *pids, int64_t slack)
{
    cleanup_buffer struct buffer status = {0};
    int64_t total = 0;
    footprint->holders.count = 0;
    VEC_EACH (pid, pids) {
        struct holder holder = {*pid, find_thread_with_memory(*pid, &status)};
        if (!holder.thread || is_dying(&status))
            continue;
        holder.parent = (pid_t)strtol(proc_value(&status, "PPid") ?: "0", NULL, 10);
        holder.private_bytes =
            bytes_at(&status, "RssAnon") + bytes_at(&status, "VmSwap") + bytes_at(&status, "VmPTE");
        holder.bytes = holder.private_bytes + bytes_at(&status, "RssShmem");
        total += holder.bytes;
        vec_push(&footprint->holders, holder);
    }
    recount_memfds(footprint, slack);
    return total + footprint->memfd_bytes;
}

/* Whether the line of smaps begins a shared mapping that is counted nowhere else: one that is not
 * of a private folder's file, a segment or an open memfd. */
static bool begins_nameless_mapping(const char *line, const inode_vec *memfds)
{
    const char *field = line;
    for (int skipped = 0; field && skipped < 4; skipped++)
        field = strchr(field + 1, ' ');
    if (!field || !mapping_is_shared(line))
        return false;
    char *name;
    ino_t inode = strtoull(field, &name, 10);
    name += strspn(name, " ");
    return starts_with(name, "/dev/zero") || starts_with(name, "[anon_shmem:") ||
           (starts_with(name, "/memfd:") && !has_inode(memfds, inode));
}

static int64_t count_nameless_mappings(pid_t thread, const inode_vec *memfds)
{
    FILE *mappings = fopen(proc_path(thread, "smaps").text, "re");
    if (!mappings)
        return 0;
    cleanup_free char *line = NULL;
    size_t capacity = 0;
    int64_t bytes = 0;
    for (bool counts = false; getline(&line, &capacity, mappings) > 0;) {
        if (line[strcspn(line, ":-")] == '-')
            counts = begins_nameless_mapping(line, memfds);
        else if (counts && starts_with(line, "Pss:"))
            bytes += proc_bytes(line + strlen("Pss:"));
    }
    fclose(mappings);
    return bytes;
}

/* As a child of vfork does. Only the sizes are left to go by on a kernel without kcmp, and for a
 * command that the shim is starting, which cannot be inspected. The parent may grow meanwhile. */
static bool borrows_memory(const struct holder *holder)
{
    long order = syscall(SYS_kcmp, holder->pid, holder->parent, KCMP_VM, 0, 0);
    if (order >= 0 || (errno != ENOSYS && holder->parent != getpid()))
        return order == 0;
    long before = proc_status(holder->parent, "RssAnon");
    long own = proc_status(holder->pid, "RssAnon");
    return own >= before && own <= proc_status(holder->parent, "RssAnon");
}

static int64_t measure(const struct holder *holder, const inode_vec *memfds)
{
    cleanup_buffer struct buffer text = {0};
    if (borrows_memory(holder) || !proc_read(holder->thread, "status", &text))
        return 0;
    int64_t tables = bytes_at(&text, "VmPTE"), unshared = bytes_at(&text, "RssAnon");
    if (!proc_read(holder->thread, "smaps_rollup", &text))
        return thread_has_memory(holder->thread) ? tables + unshared : 0;
    return tables + bytes_at(&text, "Pss_Anon") + bytes_at(&text, "SwapPss") +
           (bytes_at(&text, "Pss_Shmem") ? count_nameless_mappings(holder->thread, memfds) : 0);
}

int64_t footprint_measure(struct footprint *footprint)
{
    cleanup_vec inode_vec memfds = {0};
    int64_t total = 0;
    VEC_EACH (holder, &footprint->holders)
        total += holder->bytes = count_memfds(holder->thread, &memfds);
    footprint->memfd_bytes = total;
    VEC_EACH (holder, &footprint->holders) {
        int64_t mapped = measure(holder, &memfds);
        holder->bytes += mapped;
        total += mapped;
    }
    return total;
}

struct holder *footprint_largest(const struct footprint *footprint)
{
    struct holder *largest = NULL;
    VEC_EACH (holder, &footprint->holders) {
        if (holder->bytes > (largest ? largest->bytes : 0))
            largest = holder;
    }
    return largest;
}

int64_t segments_bytes(void)
{
    struct shm_info all = {0};
    shmctl(0, SHM_INFO, (void *)&all);
    return (int64_t)(all.shm_rss + all.shm_swp) * getpagesize();
}

void segments_remove_unused(void)
{
    struct shm_info all;
    for (int index = shmctl(0, SHM_INFO, (void *)&all); index >= 0; index--) {
        struct shmid_ds segment;
        int id = shmctl(index, SHM_STAT_ANY, &segment);
        if (id >= 0 && !segment.shm_nattch)
            shmctl(id, IPC_RMID, NULL);
    }
}
