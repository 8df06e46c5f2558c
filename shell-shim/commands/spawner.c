#include "shell-shim/commands/spawner.h"

#include <linux/capability.h>
#include <pthread.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "common/file.h"
#include "common/process.h"
#include "shell-shim/commands/program.h"
#include "shell-shim/sandbox/namespaces.h"

enum {
    STREAM_COUNT = 3,
    /* For a script without "#!", execvpe copies the list of arguments to it. */
    CHILD_STACK_BYTES = 1 << 20,
};

union stream_descriptors {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(STREAM_COUNT * sizeof(int))];
};

/* There is one in a process, and its threads last as long. */
static struct {
    struct job *job;
    const struct plan *plan;
    int socket;
    int streams[STREAM_COUNT]; /* for the next child */
} spawner;

IN_CHILD static bool take_streams(const struct spawn *spawn)
{
    for (int fd = 0; fd < STREAM_COUNT; fd++) {
        if (dup2(spawner.streams[fd], fd) < 0)
            return false;
    }
    return close_range(STREAM_COUNT, ~0U, 0) == 0 && setsid() >= 0 &&
           (!spawn->has_terminal || ioctl(STDIN_FILENO, TIOCSCTTY, 0) == 0);
}

IN_CHILD static int become_command(void *argument)
{
    struct spawn *spawn = argument;
    const char *name = spawn->argv[0];
    if (take_streams(spawn) && setrlimit(RLIMIT_NOFILE, &spawner.plan->open_files) == 0) {
        spawn->step = SPAWN_ENTER_FOLDER;
        if (chdir(spawn->cwd) == 0)
            spawn->step = SPAWN_EXEC;
    }
    spawn->failure = spawn->step == SPAWN_EXEC ? program_exec(spawn->argv, spawn->env) : errno;
    spawn->program_exists = program_names_entry(name);
    return EXIT_WEIR_FAILED;
}

static void send_back(struct order order)
{
    if (write(spawner.socket, &order, sizeof order) != sizeof order)
        _exit(EXIT_WEIR_FAILED);
}

static void start_command(struct order order, char *stack_end)
{
    int flags = CLONE_VM | CLONE_VFORK | CLONE_PARENT_SETTID | SIGCHLD;
    if (clone(become_command, stack_end, flags, order.spawn, &order.spawn->pid) < 0) {
        order.spawn->failure = errno;
        send_back(order);
    }
    for (int fd = 0; fd < STREAM_COUNT; fd++)
        close_fd(&spawner.streams[fd]);
}

static void *serve_file_call(void *call)
{
    file_call_perform(call);
    send_back((struct order){.file_call = call});
    return NULL;
}

/* A thread of its own is as confined as this one, and a slow file then holds up nothing else. */
static void start_file_call(struct order order)
{
    int failure = start_detached_thread(serve_file_call, order.file_call);
    if (failure) {
        order.file_call->failure = failure;
        send_back(order);
    }
}

static bool take_order(struct order *order)
{
    union stream_descriptors control = {.bytes = {0}};
    struct msghdr header = {.msg_iov = &(struct iovec){order, sizeof *order},
                            .msg_iovlen = 1,
                            .msg_control = &control,
                            .msg_controllen = CMSG_LEN(sizeof spawner.streams)};
    memset(control.bytes + CMSG_LEN(0), -1, sizeof spawner.streams); /* for any that don't come */
    if (TEMP_FAILURE_RETRY(recvmsg(spawner.socket, &header, MSG_CMSG_CLOEXEC)) != sizeof *order)
        return false;
    memcpy(spawner.streams, control.bytes + CMSG_LEN(0), sizeof spawner.streams);
    return true;
}

/* It fills the numbers of the standard streams, so that those of a child come in above them. */
static bool keep_only_socket(void)
{
    for (int fd = 0; fd < STREAM_COUNT; fd++) {
        if (dup2(spawner.socket, fd) < 0)
            return false;
    }
    spawner.socket = 0;
    return close_range(STREAM_COUNT, ~0U, 0) == 0;
}

/* The kernel lets no process inspect another that has a capability which it lacks. This one is
 * never in effect, and an exec takes it away. */
static int confine(struct error *err)
{
    if (unshare(CLONE_FILES) < 0) {
        error_set_errno(err, "cannot prepare to start commands");
        return -1;
    }
    cleanup_fd int listener = job_confine(spawner.plan, 1 << CAP_LEASE, err);
    if (listener < 0 || (spawner.plan->argv && !job_fork(spawner.job, spawner.plan, err)))
        return -1;
    return take_fd(&listener);
}

static void *serve_orders(void *unused)
{
    struct error err;
    if (!job_report_listener(spawner.socket, confine(&err), &err)) {
        shutdown(spawner.socket, SHUT_WR); /* the report itself may be what failed */
        return unused;
    }
    if (!keep_only_socket())
        _exit(EXIT_WEIR_FAILED);
    _Alignas(16) char stack[CHILD_STACK_BYTES];
    for (struct order order; take_order(&order);) {
        if (order.spawn)
            start_command(order, stack + sizeof stack);
        else
            start_file_call(order);
    }
    _exit(EXIT_WEIR_FAILED);
}

static int start_thread(void)
{
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, CHILD_STACK_BYTES + (512 << 10));
    int code = pthread_create(&thread, &attributes, serve_orders, NULL);
    pthread_attr_destroy(&attributes);
    return code;
}

int spawner_start(struct job *job, const struct plan *plan, int *listener, struct error *err)
{
    int ends[2] = {-1, -1};
    bool paired = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0;
    cleanup_fd int ours = ends[0];
    cleanup_fd int theirs = ends[1]; /* which the thread keeps among its own */
    spawner.job = job;
    spawner.plan = plan;
    spawner.socket = theirs;
    if (!paired || (errno = start_thread())) {
        error_set_errno(err, "cannot prepare to start commands");
        return -1;
    }
    job->set_up = fcntl(ours, F_DUPFD_CLOEXEC, 0);
    return (*listener = job_await_listener(job, err)) < 0 ? -1 : take_fd(&ours);
}

bool spawner_send(int socket, struct order order, const int streams[3])
{
    union stream_descriptors control = {.bytes = {0}};
    struct msghdr header = {.msg_iov = &(struct iovec){&order, sizeof order}, .msg_iovlen = 1};
    if (streams) {
        control.header = (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof spawner.streams),
                                          .cmsg_level = SOL_SOCKET,
                                          .cmsg_type = SCM_RIGHTS};
        memcpy(control.bytes + CMSG_LEN(0), streams, sizeof spawner.streams);
        header.msg_control = &control;
        header.msg_controllen = sizeof control;
    }
    return sendmsg(socket, &header, MSG_DONTWAIT | MSG_NOSIGNAL) == sizeof order;
}

bool spawner_receive(int socket, struct order *order)
{
    return recv(socket, order, sizeof *order, MSG_DONTWAIT) == sizeof *order;
}
