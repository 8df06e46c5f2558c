#include "vm/guest/session.h"

#include <linux/random.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/syscall.h>

#include "common/file.h"
#include "shell-shim/shim.h"
#include "vm/guest/clock.h"
#include "vm/guest/files.h"
#include "vm/guest/limits.h"

enum {
    MOST_OPEN_FILES = 1 << 20, /* fs.nr_open */
    UNMAPPED_GROUP = 65534,
    INIT_NICENESS = -10, /* so that a busy guest is not taken for a hung one */
};

/* Every guest from one template wakes with the same generator. */
static bool reseed(const struct launch *launch, struct error *err)
{
    struct {
        int bits;
        int size;
        unsigned char bytes[SEED_BYTES];
    } entropy = {8 * SEED_BYTES, SEED_BYTES};
    memcpy(entropy.bytes, launch->host.seed, SEED_BYTES);
    cleanup_fd int random = open("/dev/urandom", O_WRONLY | O_CLOEXEC);
    return (ioctl(random, RNDADDENTROPY, &entropy) == 0 && ioctl(random, RNDRESEEDCRNG) == 0) ||
           fail_errno(err, "cannot reseed the guest's random generator");
}

/* The guest's kernel sees the user's own files as root's, and all others as nobody's. The host
 * decides which of those the user's other groups open. Only this thread, which forks the shim,
 * takes the groups: the C library's call would wait for the one that attached the exec lock. */
static bool resemble_host(struct launch *launch, struct error *err)
{
    struct rlimit *open_files = &launch->plan.open_files;
    open_files->rlim_max = MIN(open_files->rlim_max, MOST_OPEN_FILES);
    open_files->rlim_cur = MIN(open_files->rlim_cur, MOST_OPEN_FILES);
    launch->plan.user = &launch->host.user;
    umask(launch->host.umask);
    const char *name = launch->host.host_name;
    return (sethostname(name, strlen(name)) == 0 &&
            syscall(SYS_setgroups, launch->host.has_more_groups, &(gid_t){UNMAPPED_GROUP}) == 0 &&
            setrlimit(RLIMIT_STACK, &launch->host.stack) == 0 &&
            setrlimit(RLIMIT_NOFILE,
                      &(struct rlimit){open_files->rlim_max, open_files->rlim_max}) == 0) ||
           fail_errno(err, "cannot take on the host's settings");
}

/* Puts the sandbox's ends at this process's own standard descriptors. */
static bool open_streams(const struct launch *launch, struct mux *mux, struct error *err)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        int ends[2];
        cleanup_fd int null =
            launch->host.null_fds & 1U << fd ? open("/dev/null", O_RDWR | O_CLOEXEC) : -1;
        if (null >= 0)
            dup2(null, fd);
        if (!launch_has_stream(launch, fd))
            continue;
        if (pipe2(ends, O_CLOEXEC) < 0)
            return fail_errno(err, "cannot make the command's streams");
        bool is_input = fd == STDIN_FILENO;
        cleanup_fd int theirs = ends[!is_input];
        if (!mux_add(mux, fd, ends[is_input], is_input ? FLOW_RECEIVE : FLOW_SEND))
            return fail_errno(err, "cannot relay the command's streams");
        dup2(theirs, fd);
    }
    if (launch->host.errors_join_output)
        dup2(STDOUT_FILENO, STDERR_FILENO);
    return true;
}

static bool start_shim(const struct launch *launch, struct guest_relay *relay, struct error *err)
{
    cleanup_fd int console = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
    pid_t pid;
    launch_ignore_signals(launch);
    if (open_streams(launch, &relay->mux, err))
        relay->shim = channel_over(shim_start(&launch->plan, &pid, err));
    if (launch->host.input_offset >= 0)
        relay->input = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        dup2(console, fd);
    return relay->shim.fd >= 0;
}

static bool await_launch(struct channel *link, struct launch *launch, struct arena *arena,
                         struct error *err)
{
    struct message frame;
    if (!channel_await(link, &frame, err))
        return false;
    return (frame.type == FRAME_LAUNCH && launch_read(&frame.payload, launch, arena)) ||
           fail(err, "the host sent a malformed plan");
}

bool session_launch(struct guest_relay *relay, struct lock_maps maps, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    struct launch launch;
    if (!await_launch(&relay->link, &launch, &arena, err))
        return false;
    if (!clock_set(launch.host.time) || fcntl(relay->link.fd, F_SETFL, O_NONBLOCK) < 0)
        return fail_errno(err, "cannot set the guest's clock");
    launch.plan.exec_lock = maps.passes;
    launch.plan.exit_notes = maps.exit_notes;
    if (!reseed(&launch, err) || !files_attach(&launch.plan, relay, &arena, err) ||
        !resemble_host(&launch, err) || !limits_apply(&launch.plan, err) ||
        !start_shim(&launch, relay, err))
        return false;
    signal(SIGPIPE, SIG_IGN);
    setpriority(PRIO_PROCESS, 0, INIT_NICENESS);
    return files_keep_within(launch.plan.open_files.rlim_max, err);
}
