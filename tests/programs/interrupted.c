/* Changes files under a hail of signals whose handler asks for no restarts: in the first thread, a
 * second one and a forked child. Prints each call that fails. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    ROUNDS = 200,
    SIGNALS_AT_LEAST = 50,
};

static _Thread_local volatile sig_atomic_t signals, signals_in_round;

/* They come ever more slowly within a round, or a slow machine would do nothing else. */
static void await_next(void)
{
    long delay = 1000L << (signals_in_round < 10 ? signals_in_round : 10);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {delay / 1000000, delay % 1000000}},
              NULL);
}

static void count(int number)
{
    (void)number;
    signals++;
    await_next();
    signals_in_round++;
}

static void check(int result, const char *call)
{
    if (result < 0)
        perror(call);
}

static void *change_files(void *folder)
{
    sigset_t alarm;
    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    pthread_sigmask(SIG_UNBLOCK, &alarm, NULL);
    await_next();
    for (int round = 0; round < ROUNDS || signals < SIGNALS_AT_LEAST; round++) {
        signals_in_round = 0;
        check(mkdir(folder, 0700), "mkdir");
        int dir = open(folder, O_RDONLY);
        check(close(openat(dir, "a", O_WRONLY | O_CREAT | O_EXCL, 0600)), "open");
        check(renameat(dir, "a", dir, "b"), "rename");
        check(unlinkat(dir, "b", 0), "unlink");
        check(rmdir(folder), "rmdir");
        close(dir);
    }
    /* A call that really waits is still interrupted. */
    int ends[2];
    char none;
    if (pipe(ends) < 0 || read(ends[0], &none, 1) >= 0 || errno != EINTR)
        perror("read");
    pthread_sigmask(SIG_BLOCK, &alarm, NULL);
    return NULL;
}

int main(void)
{
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = count}, NULL);
    change_files("/tmp/first");
    pthread_t thread;
    pthread_create(&thread, NULL, change_files, "/tmp/thread");
    pthread_join(thread, NULL);
    if (fork() == 0)
        change_files("/tmp/child");
    else
        wait(NULL);
    return 0;
}
