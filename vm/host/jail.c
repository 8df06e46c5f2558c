#include "vm/host/jail.h"

#include <sched.h>
#include <sys/wait.h>

#include "common/file.h"
#include "common/messages/protocol.h"
#include "shell-shim/sandbox/capabilities.h"
#include "shell-shim/sandbox/filter.h"
#include "shell-shim/sandbox/landlock.h"
#include "shell-shim/sandbox/mount.h"
#include "shell-shim/sandbox/rootfs.h"

#define SOCKETS_FOLDER "/sockets"

static void add_programs(struct plan *own, struct arena *arena)
{
    static const char *const needed[] = {
        "/usr", "/lib", "/lib64", "/nix/store", "/etc/ld.so.cache", "/etc/alternatives"};
    for (size_t i = 0; i < COUNT_OF(needed); i++) {
        cleanup_free char *real = realpath(needed[i], NULL);
        if (real)
            vec_push(&own->mounts,
                     (struct plan_mount){MOUNT_READ, needed[i], arena_string(arena, real), -1});
    }
}

static void add_sockets(struct plan *own, const struct plan *plan, struct arena *arena)
{
    vec_push(&own->mounts, (struct plan_mount){MOUNT_FOLDER, SOCKETS_FOLDER, "", -1});
    int count = 0;
    VEC_EACH (mount, &plan->mounts) {
        if (mount->kind == MOUNT_SOCKET)
            vec_push(&own->mounts,
                     (struct plan_mount){MOUNT_SOCKET,
                                         arena_printf(arena, SOCKETS_FOLDER "/%d", count++),
                                         mount->source, -1});
    }
}

static bool add_file(struct plan *own, const char *path, int dir, const char *name,
                     struct error *err)
{
    int tree = mount_copy(dir, name, MOUNT_ATTR_RDONLY);
    vec_push(&own->mounts, (struct plan_mount){MOUNT_READ, path, "", tree});
    return tree >= 0 || fail_errno(err, "cannot give QEMU %s", path);
}

bool jail_enter(struct jail *jail, const struct plan *plan, enum accel accel, int kernel,
                struct error *err)
{
    cleanup_arena struct arena arena = {0};
    cleanup_vec struct plan own = {0};
    struct rootfs rootfs;
    add_programs(&own, &arena);
    add_sockets(&own, plan, &arena);
    return add_file(&own, JAIL_KERNEL, kernel, "", err) &&
           (accel != ACCEL_KVM || add_file(&own, "/dev/kvm", AT_FDCWD, "/dev/kvm", err)) &&
           rootfs_begin(&rootfs, jail->as_root, err) &&
           rootfs_enter(&rootfs, plan, &own, &jail->guards, err);
}

static bool keep_only(struct given_fds fds, struct error *err)
{
    return give_descriptors(fds.items, fds.count, 0) ||
           fail_errno(err, "cannot pass descriptors on");
}

static bool leave_files_behind(struct error *err)
{
    return (unshare(CLONE_NEWNS) == 0 && umount2(VIEW_FOLDER, MNT_DETACH) == 0) ||
           fail_errno(err, "cannot keep the sandbox's files from the VMM");
}

static bool filter_file_server(const struct jail *jail, int parent_fd, struct error *err)
{
    cleanup_channel struct channel parent = channel_over(parent_fd);
    int listener = -1;
    if (!filter_install_for(HELPER_PROGRAM, jail->as_root, jail->as_root ? &listener : NULL, err))
        return false;
    if (listener >= 0)
        channel_attach(&parent, listener);
    queue_message(&parent, MESSAGE_READY, NO_NUMBERS, NULL);
    return channel_flush(&parent, CHANNEL_WAIT, err);
}

/* The file server gives up these two, by means of the second, once it has changed its root. */
static bool confine(const struct jail *jail, enum jail_role role, int last_fd, struct error *err)
{
    bool serves_files = role == ROLE_FILE_SERVER;
    struct plan_mount view = {MOUNT_WRITE, VIEW_FOLDER};
    return (serves_files || leave_files_behind(err)) &&
           capabilities_give_up(serves_files ? 1 << CAP_SYS_CHROOT | 1 << CAP_SETPCAP : 0, err) &&
           landlock_confine(&(struct plan){.mounts = {&view, serves_files}}, landlock_version(),
                            err) &&
           (serves_files ? filter_file_server(jail, last_fd, err)
                         : filter_install_for(HELPER_PROGRAM, jail->as_root, NULL, err));
}

pid_t jail_spawn(const struct jail *jail, enum jail_role role, const char *const *argv,
                 struct given_fds fds, struct error *err)
{
    pid_t pid = fork();
    if (pid < 0)
        error_set_errno(err, "cannot start %s", argv[0]);
    if (pid != 0)
        return pid;
    sigset_t none;
    sigemptyset(&none);
    if ((dup2(jail->log, STDERR_FILENO) >= 0 || fail_errno(err, "cannot log %s", argv[0])) &&
        release_standard_streams(0, err) && keep_only(fds, err) &&
        confine(jail, role, FIRST_GIVEN_FD + fds.count - 1, err)) {
        sigprocmask(SIG_SETMASK, &none, NULL);
        execve(argv[0], (char *const *)argv, (char *[]){NULL});
        error_set_errno(err, "cannot run %s", argv[0]);
    }
    report("%s", err->message);
    _exit(EXIT_WEIR_FAILED);
}

bool jail_add_ending(const char *name, pid_t pid, struct error *err)
{
    int status;
    if (waitpid(pid, &status, WNOHANG) <= 0)
        return false;
    if (WIFSIGNALED(status))
        error_append(err, ": %s was ended by signal %d", name, WTERMSIG(status));
    else
        error_append(err, ": %s exited with status %d", name, WEXITSTATUS(status));
    return true;
}

bool jail_confine_relay(const struct jail *jail, struct given_fds fds, struct error *err)
{
    return keep_only(fds, err) &&
           ((chdir(SOCKETS_FOLDER) == 0 && chroot(".") == 0) ||
            fail_errno(err, "cannot confine the relay")) &&
           capabilities_give_up(0, err) &&
           filter_install_for(HELPER_RELAY, jail->as_root, NULL, err);
}
