#include "vm/link/launch.h"

#include <linux/major.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "common/file.h"

enum {
    NULL_MINOR = 3
};

/* The kernel's own, since the C library hides the two signals that it reserves. */
struct signal_action {
    void (*handler)(int);
    unsigned long flags, restorer, mask;
};

static uint64_t ignored_signals(void)
{
    uint64_t ignored = 0;
    for (int number = 1; number < NSIG; number++) {
        struct signal_action action = {0};
        syscall(SYS_rt_sigaction, number, NULL, &action, sizeof action.mask);
        ignored |= (uint64_t)(action.handler == SIG_IGN) << (number - 1);
    }
    return ignored;
}

void launch_ignore_signals(const struct launch *launch)
{
    struct signal_action ignore = {SIG_IGN};
    for (int number = 1; number < NSIG; number++) {
        if (launch->host.ignored_signals >> (number - 1) & 1)
            syscall(SYS_rt_sigaction, number, &ignore, NULL, sizeof ignore.mask);
    }
}

static bool errors_join_output(const struct plan *plan)
{
    struct stat output, errors;
    return !(plan->terminal_fds & 1U << STDOUT_FILENO) && fstat(STDOUT_FILENO, &output) == 0 &&
           fstat(STDERR_FILENO, &errors) == 0 && same_file(&output, &errors);
}

/* Programs such as ripgrep search their input if it is a pipe, and else the working directory. */
static unsigned null_fds(void)
{
    unsigned fds = 0;
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        struct stat stream;
        if (fstat(fd, &stream) == 0 && S_ISCHR(stream.st_mode) &&
            stream.st_rdev == makedev(MEM_MAJOR, NULL_MINOR))
            fds |= 1U << fd;
    }
    return fds;
}

static off_t input_offset(void)
{
    struct stat input;
    return fstat(STDIN_FILENO, &input) == 0 && S_ISREG(input.st_mode)
               ? lseek(STDIN_FILENO, 0, SEEK_CUR)
               : -1;
}

void launch_describe_caller(struct launch *launch, const struct plan *plan)
{
    memset(launch, 0, sizeof *launch); /* its padding goes to the guest too */
    launch->plan = *plan;
    launch->host.user = own_identity();
    launch->host.has_more_groups = getgroups(0, NULL) > 0;
    launch->host.umask = umask(0);
    umask(launch->host.umask);
    launch->host.ignored_signals = ignored_signals();
    getrlimit(RLIMIT_STACK, &launch->host.stack);
    gethostname(launch->host.host_name, sizeof launch->host.host_name - 1);
    launch->host.errors_join_output = errors_join_output(plan);
    launch->host.null_fds = null_fds();
    launch->host.input_offset = input_offset();
}

#define PUT_PLAIN(out, field) buffer_put_bytes(out, (struct span){(void *)&(field), sizeof(field)})

bool read_plain(struct reader *payload, void *field, size_t size)
{
    struct span bytes = reader_bytes(payload);
    if (bytes.size == size)
        memcpy(field, bytes.data, size);
    else
        payload->failed = true;
    return !payload->failed;
}

static void put_list(struct buffer *out, char *const *list)
{
    size_t count = 0;
    while (list && list[count])
        count++;
    put_strings(out, (const char *const *)list, count);
}

void launch_put(struct buffer *out, const struct launch *launch)
{
    const struct plan *plan = &launch->plan;
    buffer_put_int(out, plan->mounts.count);
    VEC_EACH (mount, &plan->mounts) {
        buffer_put_int(out, mount->kind);
        buffer_put_string(out, mount->path);
        buffer_put_string(out, mount_is_host(mount) ? "" : mount->source);
    }
    cleanup_vec VEC(const char *) pins = {0};
    VEC_EACH (guard, &plan->guards) {
        if (guard->kind == GUARD_PIN && !mount_is_host(plan_mount_of(plan, guard->path)))
            vec_push(&pins, guard->path);
    }
    put_strings(out, pins.items, pins.count);
    put_strings(out, plan->written_elsewhere.items, plan->written_elsewhere.count);
    buffer_put_int(out, plan->routed_ports.count);
    VEC_EACH (port, &plan->routed_ports)
        buffer_put_int(out, *port);
    file_rules_put(out, &plan->file_rules);
    PUT_PLAIN(out, plan->ceilings);
    buffer_put_int(out, plan->has_trust_files);
    buffer_put_string(out, plan->cwd);
    put_list(out, plan->argv);
    put_list(out, plan->env);
    PUT_PLAIN(out, plan->blocked_signals);
    PUT_PLAIN(out, plan->open_files);
    buffer_put_int(out, plan->terminal_fds);
    buffer_put_int(out, plan->start_in_background);
    buffer_put_int(out, plan->is_emulated);
    buffer_put_int(out, plan->takes_runs);
    PUT_PLAIN(out, launch->host);
}

bool launch_read(struct reader *payload, struct launch *launch, struct arena *arena)
{
    struct reader copy = reader_copy(payload, arena);
    struct plan *plan = &launch->plan;
    *launch = (struct launch){0};
    for (size_t left = reader_count(&copy); left > 0; left--) {
        struct plan_mount mount = {reader_below(&copy, MOUNT_FOLDER + 1), .tree = -1};
        mount.path = reader_string(&copy);
        mount.source = reader_string(&copy);
        vec_push(&plan->mounts, mount);
    }
    for (size_t left = reader_count(&copy); left > 0; left--)
        vec_push(&plan->guards, (struct plan_guard){GUARD_PIN, reader_string(&copy)});
    for (size_t left = reader_count(&copy); left > 0; left--)
        vec_push(&plan->written_elsewhere, reader_string(&copy));
    for (size_t left = reader_count(&copy); left > 0; left--)
        vec_push(&plan->routed_ports, reader_below(&copy, UINT16_MAX + 1));
    file_rules_read(&copy, &plan->file_rules);
    READ_PLAIN(&copy, plan->ceilings);
    plan->has_trust_files = reader_int(&copy);
    plan->cwd = reader_string(&copy);
    size_t count;
    plan->argv = (char *const *)read_strings(&copy, &count, arena);
    if (count == 0)
        plan->argv = NULL;
    plan->env = (char *const *)read_strings(&copy, &count, arena);
    READ_PLAIN(&copy, plan->blocked_signals);
    READ_PLAIN(&copy, plan->open_files);
    plan->terminal_fds = reader_int(&copy);
    plan->start_in_background = reader_int(&copy);
    plan->is_emulated = reader_int(&copy);
    plan->takes_runs = reader_int(&copy);
    READ_PLAIN(&copy, launch->host);
    return reader_finished(&copy);
}
