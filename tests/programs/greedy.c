/* greedy WAY AMOUNT: takes that many megabytes, processes or threads, and no more, so that it ends
 * harmlessly even where no limit stops it. It prints how many it got. */
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MEGABYTE = 1 << 20,
    LINGER_MICROSECONDS = 300000,
};

static int amount, memfd;

static int map(int flags, int fd, off_t offset)
{
    char *bytes = mmap(NULL, MEGABYTE, PROT_READ | PROT_WRITE, flags, fd, offset);
    return bytes != MAP_FAILED && memset(bytes, 1, MEGABYTE);
}

static int heap(void)
{
    return map(MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static int shared(void)
{
    return map(MAP_SHARED | MAP_ANONYMOUS, -1, 0);
}

static int unmapped(void)
{
    static char bytes[MEGABYTE];
    return write(memfd, bytes, sizeof bytes) == sizeof bytes;
}

static int mapped(void)
{
    return unmapped() && map(MAP_SHARED, memfd, lseek(memfd, 0, SEEK_CUR) - MEGABYTE);
}

static int segments(void)
{
    char *bytes = shmat(shmget(IPC_PRIVATE, MEGABYTE, 0600), NULL, 0);
    return bytes != MAP_FAILED && memset(bytes, 1, MEGABYTE);
}

static void *linger(void *unused)
{
    usleep(LINGER_MICROSECONDS);
    return unused;
}

static int processes(void)
{
    pid_t child = fork();
    if (child == 0)
        _exit((int)sleep(20));
    return child > 0;
}

static void *stay(void *unused)
{
    sleep(20);
    return unused;
}

static int threads(void)
{
    return pthread_create(&(pthread_t){0}, NULL, stay, NULL) == 0;
}

static int take(int (*one)(void))
{
    int count = 0;
    while (count < amount && one())
        count++;
    return count;
}

static _Noreturn void finish(int count)
{
    linger(NULL);
    exit(printf("%d\n", count) < 0);
}

/* After a sleep, in a child that runs no new program. */
static _Noreturn void late(void)
{
    int status = 0;
    linger(NULL);
    if (fork() == 0)
        finish(take(heap));
    wait(&status);
    exit(WIFSIGNALED(status) ? 128 + WTERMSIG(status) : 0);
}

static void *outlive(void *unused)
{
    (void)unused;
    finish(take(heap));
}

static int borrow(void *unused)
{
    return linger(unused) != NULL;
}

/* One heap, seen by three forks and by a child that has the very same memory. */
static _Noreturn void family(void)
{
    static char stack[64 << 10] __attribute__((aligned(16)));
    int count = take(heap), status, failed = 0;
    for (int i = 0; i < 3; i++) {
        if (fork() == 0)
            _exit(borrow(NULL));
    }
    clone(borrow, stack + sizeof stack, CLONE_VM | CLONE_VFORK | SIGCHLD, NULL);
    while (wait(&status) > 0)
        failed |= status;
    finish(failed ? 0 : count);
}

/* The limit is left as soon as it is reached. */
static _Noreturn void burst(void)
{
    setpgid(0, 0);
    int count = take(processes);
    signal(SIGTERM, SIG_IGN);
    kill(0, SIGTERM);
    while (wait(NULL) > 0)
        continue;
    exit(printf("%d\n", count) < 0);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        int (*one)(void);
    } ways[] = {{"heap", heap},      {"shared", shared},     {"unmapped", unmapped},
                {"mapped", mapped},  {"segments", segments}, {"processes", processes},
                {"threads", threads}};
    if (argc != 3)
        return 2;
    amount = (int)strtol(argv[2], NULL, 10);
    memfd = memfd_create("greedy", 0);
    for (size_t i = 0; i < sizeof ways / sizeof *ways; i++) {
        if (strcmp(argv[1], ways[i].name) == 0)
            finish(take(ways[i].one));
    }
    if (strcmp(argv[1], "burst") == 0)
        burst();
    if (strcmp(argv[1], "late") == 0)
        late();
    if (strcmp(argv[1], "family") == 0)
        family();
    if (strcmp(argv[1], "headless") == 0 && !pthread_create(&(pthread_t){0}, NULL, outlive, NULL))
        syscall(SYS_exit, 0);
    return 2;
}
