#include "vm/guest/boot.h"

#include <glob.h>
#include <sys/mount.h>
#include <sys/syscall.h>

#include "common/file.h"
#include "vm/guest/limits.h"

static bool load_modules(struct error *err)
{
    CLEANUP(globfree) glob_t modules = {0};
    glob("/modules/*", 0, NULL, &modules);
    for (size_t i = 0; i < modules.gl_pathc; i++) {
        cleanup_fd int module = open(modules.gl_pathv[i], O_RDONLY | O_CLOEXEC);
        if (module < 0 || syscall(SYS_finit_module, module, "", 0) < 0)
            return fail_errno(err, "cannot load %s", modules.gl_pathv[i]);
        unlink(modules.gl_pathv[i]);
    }
    return true;
}

static bool mount_at(const char *type, const char *path)
{
    return mkdir(path, 0755) == 0 && mount(type, path, type, 0, NULL) == 0;
}

/* The shim could not pivot away from the initramfs. */
static bool switch_root(struct error *err)
{
    return (mount_at("tmpfs", "/guest") && chdir("/guest") == 0 &&
            mount(".", "/", NULL, MS_MOVE, NULL) == 0 && chroot(".") == 0 &&
            mount_at("devtmpfs", "/dev") && mount_at("proc", "/proc") &&
            mount_at("sysfs", "/sys")) ||
           fail_errno(err, "cannot make the guest's root");
}

static bool tune(struct error *err)
{
    static const char *const settings[][2] = {
        /* Only outside the sandbox's cgroup, where nothing would say which process had gone. */
        {"/proc/sys/vm/panic_on_oom", "1"},
        {"/proc/sys/kernel/panic_on_oops", "1"},
        {"/proc/sys/kernel/modules_disabled", "1"},
        {"/proc/sys/kernel/pid_max", "4194304"},
        /* The default goes by the memory, and is too few for a watcher of node_modules. */
        {"/proc/sys/fs/inotify/max_user_watches", "524288"},
    };
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        if (!file_write(AT_FDCWD, settings[i][0], 0, 0, span_of(settings[i][1]), err))
            return false;
    }
    return true;
}

bool boot_prepare(struct error *err)
{
    return load_modules(err) && switch_root(err) && tune(err) && limits_prepare(err);
}

int boot_open_link(struct error *err)
{
    for (;; usleep(500)) {
        CLEANUP(globfree) glob_t ports = {0};
        if (glob("/dev/vport*p1", 0, NULL, &ports) != 0)
            continue;
        int port = open(ports.gl_pathv[0], O_RDWR | O_CLOEXEC);
        if (port < 0)
            error_set_errno(err, "cannot open %s", ports.gl_pathv[0]);
        return port;
    }
}
