#include "common/process.h"

#include <assert.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

bool give_descriptors(const int *fds, int count, int flags)
{
    assert(count <= MAX_GIVEN_FDS);
    int copies[MAX_GIVEN_FDS], end = FIRST_GIVEN_FD + count;
    for (int i = 0; i < count; i++)
        copies[i] = fcntl(fds[i], F_DUPFD_CLOEXEC, end);
    for (int i = 0; i < count; i++) {
        if (dup2(copies[i], FIRST_GIVEN_FD + i) < 0)
            return false;
    }
    return close_range(end, ~0U, flags) == 0;
}

int spawn_with_default_signals(pid_t *pid, const char *program,
                               const posix_spawn_file_actions_t *files, short flags,
                               char *const argv[], char *const env[])
{
    posix_spawnattr_t attributes;
    sigset_t signals;
    posix_spawnattr_init(&attributes);
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setflags(&attributes, flags | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    int failure = posix_spawn(pid, program, files, &attributes, argv, env);
    posix_spawnattr_destroy(&attributes);
    return failure;
}

static int exit_at_once(void *unused)
{
    (void)unused;
    return 0;
}

pid_t start_empty_child(int flags, int *pidfd)
{
    _Alignas(16) char stack[16 << 10];
    return clone(exit_at_once, stack + sizeof stack, CLONE_VM | CLONE_VFORK | CLONE_FILES | flags,
                 NULL, pidfd);
}

void mask_signal(int how, int number)
{
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, number);
    pthread_sigmask(how, &one, NULL);
}

sigset_t signals_not_ignored(const int *numbers, size_t count)
{
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < count; i++) {
        struct sigaction action;
        if (sigaction(numbers[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&signals, numbers[i]);
    }
    return signals;
}

void send_blocked_signal(pid_t target, int number)
{
    kill(target, number);
    mask_signal(SIG_UNBLOCK, number);
    mask_signal(SIG_BLOCK, number);
}

void pass_on_interrupt(int status, bool signalled, bool typed)
{
    /* Where this process leads the terminal's session, there is no such shell. */
    if (status != 128 + SIGINT || !(signalled || typed) || getsid(0) == getpid())
        return;
    mask_signal(SIG_UNBLOCK, SIGINT);
    kill(typed ? 0 : getpid(), SIGINT);
}

int start_detached_thread(void *(*run)(void *), void *argument)
{
    pthread_t thread;
    pthread_attr_t detached;
    pthread_attr_init(&detached);
    pthread_attr_setdetachstate(&detached, PTHREAD_CREATE_DETACHED);
    int code = pthread_create(&thread, &detached, run, argument);
    pthread_attr_destroy(&detached);
    return code;
}

void move_off_processor(pid_t child)
{
    cpu_set_t allowed;
    int current = sched_getcpu();
    if (current < 0 || sched_getaffinity(0, sizeof allowed, &allowed) < 0)
        return;
    cpu_set_t others = allowed;
    CPU_CLR(current, &others);
    if (sched_setaffinity(child, sizeof others, &others) == 0)
        sched_setaffinity(child, sizeof allowed, &allowed);
}

/* The kernel's sched_attr, which only newer C libraries declare. */
struct scheduling {
    uint32_t size;
    uint32_t policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t slice_nanoseconds;
    uint64_t deadline;
    uint64_t period;
};

void prefer_prompt_wakeups(void)
{
    struct scheduling own;
    if (syscall(SYS_sched_getattr, 0, &own, sizeof own, 0) < 0 || own.policy != SCHED_OTHER)
        return;
    own.slice_nanoseconds = 200000;
    syscall(SYS_sched_setattr, 0, &own, 0);
}

void allow_many_files(void)
{
    enum {
        OPEN_FILES_WANTED = 1 << 16
    };
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
        return;
    limit.rlim_cur = MAX(limit.rlim_cur, MIN(limit.rlim_max, OPEN_FILES_WANTED));
    setrlimit(RLIMIT_NOFILE, &limit);
}
