/* A static program that starts commands in the ways that a shell cannot, and probes the filter. */
#include <errno.h>
#include <fcntl.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static int status_of(pid_t pid)
{
    int status;
    if (waitpid(pid, &status, __WALL) < 0)
        return 99;
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

static int exec(char **argv)
{
    execv(argv[0], argv);
    perror(argv[0]);
    return 98;
}

static int run(char **argv)
{
    pid_t pid = fork();
    if (pid == 0)
        _exit(exec(argv));
    return status_of(pid);
}

static void *exec_and_exit(void *argv)
{
    exit(exec(argv));
}

static void *exec_later(void *argv)
{
    usleep(100000);
    exit(exec(argv));
}

static int from_thread(char **argv)
{
    pthread_t thread;
    pthread_create(&thread, NULL, exec_and_exit, argv);
    return pthread_join(thread, NULL);
}

static int from_descriptor(char **argv)
{
    syscall(SYS_execveat, open(argv[0], O_RDONLY), "", argv, environ, AT_EMPTY_PATH);
    return 98;
}

static int from_memory(char **argv)
{
    int copy = memfd_create("/../usr/bin/make", MFD_CLOEXEC);
    sendfile(copy, open(argv[0], O_RDONLY), NULL, 1 << 30);
    fexecve(copy, argv, environ);
    return 98;
}

static int exec_in_child(void *argv)
{
    return exec(argv);
}

static int sharing_directory(char **argv)
{
    static char stack[1 << 16] __attribute__((aligned(16)));
    return status_of(clone(exec_in_child, stack + sizeof stack, CLONE_FS | SIGCHLD, argv));
}

/* Runs the command as a grandchild whose parent has gone. */
static int as_orphan(char **argv)
{
    int ends[2];
    char unused;
    if (pipe(ends) < 0)
        return 99;
    if (fork() == 0) {
        if (fork() == 0) {
            while (getppid() != 1)
                usleep(1000);
            exec(argv);
        }
        _exit(0);
    }
    close(ends[1]);
    return read(ends[0], &unused, 1);
}

/* Runs the second command after the first has ended, but before it has been reaped. */
static int without_reaping(char **argv)
{
    pid_t pid = fork();
    if (pid == 0)
        _exit(exec((char *[]){"/bin/sh", "-c", argv[0], NULL}));
    siginfo_t ended;
    waitid(P_PID, pid, &ended, WEXITED | WNOWAIT);
    return run(argv + 1);
}

/* Then runs the command if there is one. Blocking the signal of a traced exec makes it go on. */
static int asking_to_be_traced(char **argv)
{
    sigset_t trap;
    sigemptyset(&trap);
    sigaddset(&trap, SIGTRAP);
    sigprocmask(SIG_BLOCK, &trap, NULL);
    if (ptrace(PTRACE_TRACEME, 0, 0, 0) < 0)
        return 97;
    return argv[0] ? exec(argv) : 5;
}

/* In each of 100 processes, three threads exec at once. */
static int from_rival_threads(char **argv)
{
    for (int round = 0; round < 100; round++) {
        pid_t pid = fork();
        pthread_t thread;
        for (int i = 0; pid == 0 && i < 3; i++)
            pthread_create(&thread, NULL, exec_and_exit, argv);
        if (pid == 0)
            pause();
        if (status_of(pid) != 0)
            return 1;
    }
    return 0;
}

static int outliving_first_thread(char **argv)
{
    pthread_t thread;
    execv("/nonexistent", argv);
    pthread_create(&thread, NULL, exec_later, argv);
    pthread_exit(NULL);
}

/* Fails to exec the command, waits for a line of input, then execs it from another thread. */
static int after_failing(char **argv)
{
    static char too_long[200000];
    memset(too_long, 'x', sizeof too_long - 1);
    execve(argv[0], argv, (char *[]){too_long, NULL});
    return write(STDOUT_FILENO, "\n", 1) < 0 || getchar() == EOF ? 99 : from_thread(argv);
}

/* Prints `echo`'s word 400 times, while another process flips it between "good" and "evil". */
static int racing_argument(char **argv)
{
    (void)argv;
    volatile uint32_t *word =
        mmap(NULL, 8, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    uint32_t words[2];
    memcpy(words, "goodevil", sizeof words);
    *word = words[0];
    pid_t flipper = fork();
    if (flipper == 0) {
        for (unsigned i = 0;; i++)
            *word = words[i & 1];
    }
    for (int i = 0; i < 400; i++)
        run((char *[]){"/bin/echo", (char *)word, NULL});
    return kill(flipper, SIGKILL);
}

/* Runs ./link 300 times, while another process swaps it between the two targets. */
static int racing_link(char **argv)
{
    if (symlink(argv[0], "link") < 0 || symlink(argv[1], "other") < 0)
        return 99;
    pid_t flipper = fork();
    if (flipper == 0) {
        for (;;)
            renameat2(AT_FDCWD, "link", AT_FDCWD, "other", RENAME_EXCHANGE);
    }
    argv[1] = "./link";
    for (int i = 0; i < 300; i++)
        run(argv + 1);
    return kill(flipper, SIGKILL);
}

/* Each call has an invalid argument too, so that nothing happens if the filter lets it through. */
static int probe(char **argv)
{
    (void)argv;
    enum {
        BAD = -1
    };
    const struct {
        const char *name;
        long call, args[4];
    } probes[] = {
        {"io_uring", SYS_io_uring_setup, {0, 0}},
        {"bpf", SYS_bpf, {BAD}},
        {"keyctl", SYS_keyctl, {BAD}},
        {"clone3", SYS_clone3, {0, 0}},
        {"unshare", SYS_unshare, {CLONE_NEWUSER | 1}},
        {"clone", SYS_clone, {CLONE_NEWUSER | CLONE_THREAD}},
        {"mount", SYS_mount, {BAD, BAD, BAD}},
        {"family", SYS_socket, {AF_ALG, BAD}},
        {"packet", SYS_socket, {AF_PACKET, BAD}},
        {"fastopen", SYS_sendto, {BAD, 0, 0, MSG_FASTOPEN}},
        {"tiocsti", SYS_ioctl, {BAD, TIOCSTI}},
        {"tiocsti-high", SYS_ioctl, {BAD, TIOCSTI | 1L << 32}},
        {"listener", SYS_seccomp, {SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, 0}},
        {"poke", SYS_ptrace, {PTRACE_POKEDATA, BAD}},
        {"vm-write", SYS_process_vm_writev, {BAD, 0, 0, 0}},
        {"lineage", SYS_prlimit64, {0, RLIMIT_LOCKS, BAD}},
        {"trace-shim", SYS_ptrace, {PTRACE_SEIZE, 1}},
    };
    for (size_t i = 0; i < sizeof probes / sizeof *probes; i++) {
        const long *args = probes[i].args;
        long result = syscall(probes[i].call, args[0], args[1], args[2], args[3], 0, 0);
        printf("%s %s\n", probes[i].name, result < 0 ? strerrorname_np(errno) : "allowed");
    }
    return 0;
}

static int foreign_call(char **argv)
{
#ifdef __x86_64__
    enum {
        GETPID_32 = 20,
        X32_BIT = 0x40000000
    };
    long result = GETPID_32;
    if (strcmp(argv[0], "x32") == 0)
        return syscall(SYS_getpid | X32_BIT) < 0;
    __asm__ volatile("int $0x80" : "+a"(result));
#endif
    return argv[0] == NULL;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        int (*act)(char **argv);
    } acts[] = {
        {"run", run},
        {"from-thread", from_thread},
        {"from-descriptor", from_descriptor},
        {"from-memory", from_memory},
        {"sharing-directory", sharing_directory},
        {"as-orphan", as_orphan},
        {"without-reaping", without_reaping},
        {"asking-to-be-traced", asking_to_be_traced},
        {"from-rival-threads", from_rival_threads},
        {"outliving-first-thread", outliving_first_thread},
        {"after-failing", after_failing},
        {"racing-argument", racing_argument},
        {"racing-link", racing_link},
        {"probe", probe},
        {"foreign-call", foreign_call},
    };
    for (size_t i = 0; argc > 1 && i < sizeof acts / sizeof *acts; i++) {
        if (strcmp(argv[1], acts[i].name) == 0)
            return acts[i].act(argv + 2);
    }
    return 99;
}
