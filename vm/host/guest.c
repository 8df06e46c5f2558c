#include "vm/host/guest.h"

#include <sys/mman.h>
#include <sys/socket.h>

#include "common/clock.h"
#include "common/embed.h"
#include "common/file.h"
#include "vm/cpio.h"
#include "vm/host/huge_pages.h"
#include "vm/link/frames.h"

EMBED_FILE(init_program, "guest/init")

enum {
    MAX_MODULES_BYTES = 256 << 20,
    FIRST_EMULATED_BOOT_SECONDS = 15,
};

static int open_image_file(const struct machine *machine, const char *name, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    const char *path = arena_printf(&arena, "%s/%s", machine->image, name);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        error_set_errno(err, "cannot read %s", path);
        error_append(err, ". Run `weir vm setup`");
    }
    return fd;
}

static int file_in_memory(const char *name, struct span contents, struct error *err)
{
    cleanup_fd int fd = memfd_create(name, MFD_CLOEXEC);
    if (fd < 0)
        error_set_errno(err, "cannot make a file in memory");
    return fd >= 0 && fd_write_all(fd, contents, err) ? take_fd(&fd) : -1;
}

bool guest_prepare(struct guest *guest, const struct machine *machine, struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(err, "cannot create the channel to the guest");
    *guest = (struct guest){machine, ends[0], {-1, ends[1], -1, -1}, .vmm.control = -1};
    if ((guest->kernel = open_image_file(machine, IMAGE_KERNEL, err)) < 0 ||
        (guest->modules = open_image_file(machine, IMAGE_MODULES, err)) < 0)
        return false;

    template_open(&guest->template, machine);
    struct buffer *key = &guest->template.key;
    file_add_version(guest->kernel, "", key);
    file_add_version(guest->modules, "", key);
    vmm_describe(machine, key);
    file_add_version(AT_FDCWD, "/proc/self/exe", key); /* which holds init */
    return true;
}

/* Init comes from `weir` itself, so that an image outlasts an upgrade. */
static bool make_initrd(struct guest *guest, struct error *err)
{
    cleanup_buffer struct buffer archive = {0};
    cpio_add(&archive, "init", S_IFREG | 0755, init_program());
    cpio_finish(&archive);
    return fd_read_all(guest->modules, MAX_MODULES_BYTES, &archive, err) &&
           (guest->parts.initrd = file_in_memory("initrd", buffer_span(&archive), err)) >= 0;
}

static bool start_vmm(struct guest *guest, const struct jail *jail, enum vmm_start how,
                      struct error *err)
{
    close_fd(&guest->parts.memory);
    if ((guest->parts.memory = file_in_memory("weir-guest", SPAN(""), err)) < 0)
        return false;
    if (ftruncate(guest->parts.memory, guest->machine->memory_bytes) < 0)
        return fail_errno(err, "cannot size the guest's memory");
    if (!vmm_start(&guest->vmm, jail, guest->machine, &guest->parts, how, err))
        return false;
    if (how == VMM_BOOT)
        huge_pages_for_boot(guest->parts.memory, guest->machine->memory_bytes, guest->kernel);
    return true;
}

/* The memory is copied while the VMM starts. */
static bool restore(struct guest *guest, const struct jail *jail)
{
    cleanup_buffer struct buffer state = {0};
    cleanup_fd int saved = template_find(&guest->template, &state);
    struct error ignored;
    if (saved >= 0 && start_vmm(guest, jail, VMM_AWAIT_STATE, &ignored) &&
        template_load_memory(&guest->template, saved, guest->parts.memory, &ignored) &&
        vmm_load(&guest->vmm, buffer_span(&state), &ignored))
        return true;
    vmm_stop(&guest->vmm);
    return false;
}

static bool save(struct guest *guest, struct error *err)
{
    cleanup_buffer struct buffer state = {0};
    if (!vmm_save(&guest->vmm, &state, err))
        return false;
    struct error why;
    if (!template_save(&guest->template, guest->parts.memory, buffer_span(&state), &why))
        report("the next microVM will be slow to start too: cannot save a template in %s: %s",
               guest->machine->templates, why.message);
    return true;
}

static bool seems_stuck(const struct guest *guest)
{
    struct vmm impatient = guest->vmm;
    impatient.deadline = steady_milliseconds() + FIRST_EMULATED_BOOT_SECONDS * 1000;
    struct error ignored;
    return !vmm_await(&impatient, guest->link, &ignored) &&
           steady_milliseconds() >= impatient.deadline;
}

/* An emulated kernel measures its timer against real time. If the host stalls it for a tenth of a
 * second just then, it gives the timer up and never wakes, so it gets a second try. */
static bool start_booting(struct guest *guest, const struct jail *jail, struct error *err)
{
    if (!start_vmm(guest, jail, VMM_BOOT, err))
        return false;
    if (guest->machine->accel != ACCEL_TCG || !seems_stuck(guest))
        return true;
    vmm_stop(&guest->vmm);
    char ready_too_late;
    recv(guest->link, &ready_too_late, 1, MSG_DONTWAIT);
    return start_vmm(guest, jail, VMM_BOOT, err);
}

static bool boot(struct guest *guest, const struct jail *jail, struct error *err)
{
    char first = 0;
    if (!make_initrd(guest, err) || !start_booting(guest, jail, err) ||
        !vmm_await(&guest->vmm, guest->link, err))
        return false;
    if (read(guest->link, &first, 1) != 1 || first != GUEST_IS_READY)
        return fail(err, "the guest's init is not Weir's");
    return guest->template.folder < 0 || save(guest, err);
}

/* Asked before the VMM finds out, whose complaints would bury the server's last words. */
static bool has_file_server(const struct guest *guest, struct error *err)
{
    error_set(err, "it has no file server");
    return !jail_add_ending("virtiofsd", guest->file_server.pid, err);
}

bool guest_start(struct guest *guest, const struct jail *jail, enum guest_origin origin,
                 struct error *err)
{
    struct vmm_parts *parts = &guest->parts;
    bool started =
        (vm_check_programs(err) ||
         fail(err, "QEMU and virtiofsd must lie in /usr or /nix/store, once links are followed")) &&
        (parts->file_server = file_server_start(&guest->file_server, jail, err)) >= 0 &&
        ((origin == FROM_TEMPLATE_IF_ANY && restore(guest, jail)) || boot(guest, jail, err)) &&
        has_file_server(guest, err) && vmm_release(&guest->vmm, err);
    int *const given[] = {&parts->memory, &parts->link,   &parts->file_server,
                          &guest->kernel, &parts->initrd, &guest->modules};
    for (size_t i = 0; i < COUNT_OF(given); i++)
        close_fd(given[i]);
    template_close(&guest->template);
    return started;
}
