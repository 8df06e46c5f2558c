#include "vm/guest/files.h"

#include <sys/mount.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "common/file.h"
#include "common/path.h"
#include "common/process.h"
#include "shell-shim/process/procfs.h"
#include "shell-shim/sandbox/rootfs.h"

/* A guest cannot be saved with the device in it, so the host has only just plugged it in. */
static bool mount_view(struct error *err)
{
    return file_write(AT_FDCWD, "/sys/bus/pci/rescan", 0, 0, SPAN("1"), err) &&
           ((mkdir(VIEW_FOLDER, 0755) == 0 &&
             mount(VIEW_TAG, VIEW_FOLDER, "virtiofs", MS_NOSUID | MS_NODEV, NULL) == 0) ||
            fail_errno(err, "cannot mount the host's files"));
}

static bool listen_for(struct plan_mount *mount, struct guest_relay *relay, struct arena *arena,
                       struct error *err)
{
    struct sockaddr_un address = {AF_UNIX};
    mount->source = arena_printf(arena, "/socket%zu", relay->listeners.count);
    memcpy(address.sun_path, mount->source, strlen(mount->source));
    int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    vec_push(&relay->listeners, listener);
    return (listener >= 0 && bind(listener, (const void *)&address, sizeof address) == 0 &&
            listen(listener, SOMAXCONN) == 0) ||
           fail_errno(err, "cannot give the sandbox %s", mount->path);
}

bool files_attach(struct plan *plan, struct guest_relay *relay, struct arena *arena,
                  struct error *err)
{
    if (!mount_view(err))
        return false;
    VEC_EACH (mount, &plan->mounts) {
        if (mount->kind == MOUNT_SOCKET) {
            if (!listen_for(mount, relay, arena, err))
                return false;
        } else if (mount_is_host(mount) && path_below(mount->path, "/sys/devices/system/cpu")) {
            mount->source = mount->path;
        } else if (mount_is_host(mount)) {
            mount->source = arena_printf(arena, VIEW_FOLDER "%s", mount->path);
            /* Each of the host's mounts becomes one here, with its own inodes, once entered. */
            close_fd(&(int){open(mount->source, O_PATH | O_DIRECTORY | O_CLOEXEC)});
        }
    }
    return true;
}

/* Of all file systems. */
static long count_inodes(int counter)
{
    char text[64] = "";
    return pread(counter, text, sizeof text - 1, 0) > 0 ? strtol(text, NULL, 10) : 0;
}

static void *forget_in_time(void *argument)
{
    enum {
        LOOKUP_MICROSECONDS = 4, /* at the very least */
        SHORTEST_SLEEP = 10000,
        LONGEST_SLEEP = 5000000,
    };
    long limit = (long)argument;
    cleanup_fd int counter = open("/proc/sys/fs/inode-nr", O_RDONLY | O_CLOEXEC);
    for (long kept = count_inodes(counter);;) {
        long now = count_inodes(counter);
        struct error ignored;
        if (now - kept > limit / 2 &&
            file_write(AT_FDCWD, "/proc/sys/vm/drop_caches", 0, 0, SPAN("3"), &ignored))
            now = kept = count_inodes(counter);
        kept = MIN(kept, now);
        long safe = (limit - (now - kept)) * LOOKUP_MICROSECONDS;
        usleep(MIN(MAX(safe, SHORTEST_SLEEP), LONGEST_SLEEP));
    }
    return NULL;
}

bool files_keep_within(rlim_t limit, struct error *err)
{
    /* Newer versions of virtiofsd keep 609 for themselves, and one for each thread. */
    enum {
        RESERVED = 640,
        LEAST = 128,
    };
    long usable = MAX((long)limit - RESERVED, LEAST);
    errno = start_detached_thread(forget_in_time, (void *)usable);
    return !errno || fail_errno(err, "cannot watch the number of open files");
}

/* FUSE counts the copies of pages that it has yet to write. A kernel without this count makes none,
 * and has waited for the pages themselves. Each processor keeps a part of it until a refresh. */
static bool is_writing(void)
{

    cleanup_buffer struct buffer counts = {0};
    struct error ignored;
    if (!file_write(AT_FDCWD, "/proc/sys/vm/stat_refresh", 0, 0, SPAN("1"), &ignored) ||
        !file_read(AT_FDCWD, "/proc/meminfo", 1 << 16, &counts, &ignored))
        return false;
    return proc_bytes(proc_value(&counts, "WritebackTmp") ?: "0") > 0;
}

/* `sync` would wait too, but would have the host write out its whole file system. */
void files_await_writes(void)
{
    while (is_writing())
        usleep(1000);
}
