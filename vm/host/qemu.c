/* vmm.h, with QEMU's microvm machine. */
#include <poll.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "common/clock.h"
#include "common/file.h"
#include "vm/host/programs.h"
#include "vm/host/qmp.h"
#include "vm/host/tsc.h"
#include "vm/host/vmm.h"
#include "vm/link/frames.h"

/* In the order of vmm_start's GIVEN. */
#define CONTROL_FD "3"
#define CONSOLE_FD "4"
#define LINK_FD "5"
#define FILE_SERVER_FD "6"
#define MEMORY_FILE "/proc/self/fd/7"
#define INITRD_FILE "/proc/self/fd/8"

static const char kernel_options[] =
    "rdinit=/init audit=0 cryptomgr.notests no_timer_check "
    /* Every boot logs a harmless error about PCI, which would be quoted after a failure. */
    "console=ttyS0 loglevel=3 "
    /* A panic resets the machine by a triple fault, which ends QEMU. */
    "panic=-1 reboot=t "
    /* Under full preemption the kernel can skip a BPF program. */
    "lsm=landlock,bpf preempt=voluntary "
    /* Init finds the file server by a rescan, since a hot-plug driver would wait for the link. */
    "pcie_ports=compat acpiphp.disable=1 "
    /* The one PCI device has no I/O ports, and no power to save. */
    "pci=lastbus=1,hpiosize=0 pcie_aspm=off "
    /* Tracing's files take 9 MB. Free memory goes back to the host from 32 KB up. */
    "initcall_blacklist=tracer_init_tracefs page_reporting.page_reporting_order=3";

/* Emulation is no boundary to harden, and random addresses defeat its cache of translations. That
 * cache does not see what virtiofsd writes, so the guest must clear a page before it reuses it. */
static const char emulated_kernel_options[] =
    "tsc=reliable mitigations=off rodata=off norandmaps init_on_alloc=1 rcupdate.rcu_expedited=1";

enum {
    MAX_STATE_BYTES = 64 << 20,
    KVM_PATIENCE_SECONDS = 20,
    EMULATION_PATIENCE_SECONDS = 120,
};

/* Words are separated by newlines. */
static void add_machine(const struct machine *machine, struct buffer *words)
{
    long long mebibytes = machine->memory_bytes >> 20;
    buffer_printf(words, "%s\n%s\n-m\n%lld\n-smp\n%d\n", find_qemu(),
                  machine->accel == ACCEL_KVM ? "-accel\nkvm\n-cpu\nhost,-vmx,-svm"
                                              : "-accel\ntcg,tb-size=128\n-cpu\nqemu64,-svm,+ssse3,"
                                                "+sse4.1,+sse4.2,+popcnt",
                  mebibytes, machine->cpus);
    buffer_printf(
        words, "-object\nmemory-backend-file,id=memory,share=on,align=2M,size=%lldM,mem-path=%s\n",
        mebibytes, MEMORY_FILE);
    buffer_add_string(
        words, "-machine\nmicrovm,memory-backend=memory,pcie=on,rtc=on,dump-guest-core=off\n"
               "-nodefaults\n-no-user-config\n-no-reboot\n-display\nnone\n-nic\nnone\n"
               "-sandbox\non,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny\n"
               "-chardev\nsocket,id=control,fd=" CONTROL_FD "\n-mon\nchardev=control,mode=control\n"
               "-chardev\nsocket,id=console,fd=" CONSOLE_FD "\n-serial\nchardev:console\n"
               "-chardev\nsocket,id=link,fd=" LINK_FD "\n"
               "-chardev\nsocket,id=files,fd=" FILE_SERVER_FD "\n"
               "-global\nvirtio-mmio.force-legacy=false\n"
               "-device\nvirtio-serial-device,max_ports=2\n"
               "-device\nvirtserialport,chardev=link,nr=1\n"
               "-device\nvirtio-balloon-device,free-page-reporting=on\n"
               "-device\npcie-root-port,id=plug,chassis=1,power_controller_present=off");
}

static void add_boot(const struct machine *machine, struct buffer *words)
{
    buffer_printf(words, "\n-kernel\n%s\n-initrd\n%s\n-append\n%s %s", JAIL_KERNEL, INITRD_FILE,
                  kernel_options, machine->accel == ACCEL_TCG ? emulated_kernel_options : "");
}

void vmm_describe(const struct machine *machine, struct buffer *out)
{
    file_add_version(AT_FDCWD, find_qemu(), out);
    add_machine(machine, out);
    add_boot(machine, out);
}

/* QEMU loads it at the top of memory, over the firmware's ACPI tables. Only if it is whole pages
 * does it spare the last, in which they fit with up to MAX_CPUS. */
static bool pad_initrd(int initrd, struct error *err)
{
    return ftruncate(initrd, roundup(lseek(initrd, 0, SEEK_END), 4096)) == 0 ||
           fail_errno(err, "cannot pad the initramfs");
}

bool vmm_start(struct vmm *vmm, const struct jail *jail, const struct machine *machine,
               const struct vmm_parts *parts, enum vmm_start how, struct error *err)
{
    cleanup_buffer struct buffer words = {0};
    add_machine(machine, &words);
    if (how == VMM_BOOT && !pad_initrd(parts->initrd, err))
        return false;
    if (how == VMM_AWAIT_STATE)
        buffer_add_string(&words, "\n-S\n-incoming\ndefer");
    else
        add_boot(machine, &words);
    if (how == VMM_BOOT && machine->accel == ACCEL_TCG) /* or one boot in ten hangs, calibrating */
        buffer_printf(&words, " tsc_early_khz=%lld", (long long)tsc_measure_kilohertz());
    cleanup_vec VEC(const char *) argv = {0};
    for (char *rest = words.data; rest;)
        vec_push(&argv, strsep(&rest, "\n"));
    vec_push(&argv, NULL);

    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(err, "cannot make a socket for QEMU");
    cleanup_fd int theirs = ends[1];
    int patience = machine->accel == ACCEL_KVM ? KVM_PATIENCE_SECONDS : EMULATION_PATIENCE_SECONDS;
    vmm->control = ends[0];
    vmm->console = jail->console;
    vmm->deadline = steady_milliseconds() + patience * 1000;
    struct given_fds fds =
        GIVEN(theirs, jail->log, parts->link, parts->file_server, parts->memory, parts->initrd);
    fds.count -= how != VMM_BOOT;
    vmm->pid = jail_spawn(jail, ROLE_VMM, argv.items, fds, err);
    return vmm->pid > 0;
}

bool vmm_await(struct vmm *vmm, int fd, struct error *err)
{
    struct pollfd ready[] = {{fd, POLLIN}, {vmm->control, 0}, {vmm->console->fd, POLLIN}};
    while (!ready[0].revents && !ready[1].revents) {
        int64_t left = vmm->deadline - steady_milliseconds();
        int count = left < 0 ? 0 : poll(ready, COUNT_OF(ready), left);
        if (count < 0)
            return fail_errno(err, "cannot wait for the guest");
        if (count == 0)
            return fail(err, "the guest did not come up in time");
        if (ready[2].revents)
            console_read(vmm->console);
    }
    return ready[0].revents || fail(err, "QEMU ended");
}

static bool greet(struct vmm *vmm, struct error *err)
{
    bool greeted = vmm->greeted;
    vmm->greeted = true;
    return greeted || qmp_run(vmm, "qmp_capabilities", "", -1, err);
}

/* Returns the socket that the state is to cross. Newer versions refuse a file. */
static int begin_migration(struct vmm *vmm, const char *command, struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
        error_set_errno(err, "cannot make a socket for QEMU");
        return -1;
    }
    cleanup_fd int ours = ends[0];
    cleanup_fd int theirs = ends[1];
    bool begun =
        qmp_run(vmm, "migrate-set-capabilities",
                "\"capabilities\": [{\"capability\": \"x-ignore-shared\", \"state\": true}]", -1,
                err) &&
        qmp_run(vmm, "getfd", "\"fdname\": \"state\"", theirs, err) &&
        qmp_run(vmm, command, "\"uri\": \"fd:state\"", -1, err);
    return begun ? take_fd(&ours) : -1;
}

bool vmm_save(struct vmm *vmm, struct buffer *state, struct error *err)
{
    if (!greet(vmm, err) || !qmp_run(vmm, "stop", "", -1, err))
        return false;
    cleanup_fd int from = begin_migration(vmm, "migrate", err);
    return from >= 0 && fd_read_all(from, MAX_STATE_BYTES, state, err) &&
           qmp_await_migration(vmm, err);
}

bool vmm_load(struct vmm *vmm, struct span state, struct error *err)
{
    cleanup_fd int to = greet(vmm, err) ? begin_migration(vmm, "migrate-incoming", err) : -1;
    return to >= 0 && fd_write_all(to, state, err) && shutdown(to, SHUT_WR) == 0 &&
           qmp_await_migration(vmm, err);
}

bool vmm_release(struct vmm *vmm, struct error *err)
{
    bool released = greet(vmm, err) &&
                    qmp_run(vmm, "device_add",
                            "\"driver\": \"vhost-user-fs-pci\", \"bus\": \"plug\", "
                            "\"chardev\": \"files\", \"tag\": \"" VIEW_TAG "\"",
                            -1, err) &&
                    qmp_run(vmm, "cont", "", -1, err);
    close_fd(&vmm->control);
    return released;
}

void vmm_stop(struct vmm *vmm)
{
    if (vmm->pid > 0 && kill(vmm->pid, SIGKILL) == 0)
        waitpid(vmm->pid, NULL, 0);
    close_fd(&vmm->control);
    *vmm = (struct vmm){.control = -1};
}
