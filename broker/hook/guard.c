#include "broker/hook/guard.h"

#include <poll.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/time.h>
#include <sys/uio.h>

#include "common/clock.h"
#include "common/text/text.h"

static struct {
    int64_t started;
    int64_t timeout;
    const char *volatile lateness;
    const char *volatile consequence;
} guard = {.timeout = PATIENCE_SECONDS * INT64_C(1000), .lateness = "time ran out"};

static __attribute__((noreturn)) void end_with(const char *reason)
{
    const char *texts[] = {"weir: ", reason, "\n", guard.consequence ?: "The call is blocked.",
                           "\n"};
    struct iovec parts[COUNT_OF(texts)];
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        parts[i] = (struct iovec){(void *)texts[i], strlen(texts[i])};
    ssize_t ignored = writev(STDERR_FILENO, parts, COUNT_OF(parts));
    (void)ignored;
    _exit(EXIT_BLOCK);
}

static void on_signal(int number)
{
    if (number == SIGPIPE)
        return;
    if (number == SIGALRM)
        end_with(guard.lateness);
    char reason[] = "the hook was ended by signal 00";
    reason[sizeof reason - 3] += number / 10;
    reason[sizeof reason - 2] += number % 10;
    end_with(reason);
}

void guard_start(void)
{
    static const int fatal[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGILL,    SIGTRAP, SIGABRT, SIGBUS,
                                SIGFPE,  SIGUSR1, SIGSEGV, SIGUSR2,   SIGPIPE, SIGALRM, SIGTERM,
                                SIGXCPU, SIGXFSZ, SIGPROF, SIGVTALRM, SIGIO,   SIGPWR,  SIGSYS};
    static char spare_stack[64 << 10];
    guard.started = steady_milliseconds();
    status_when_out_of_memory = EXIT_BLOCK;
    sigaltstack(&(stack_t){.ss_sp = spare_stack, .ss_size = sizeof spare_stack}, NULL);
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_ONSTACK};
    for (size_t i = 0; i < COUNT_OF(fatal); i++)
        sigaction(fatal[i], &action, NULL);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

void guard_set_timeout(int64_t milliseconds)
{
    guard.timeout = milliseconds;
}

void guard_set_consequence(const char *consequence)
{
    guard.consequence = consequence;
}

static void expect_within(int64_t milliseconds, const char *reason)
{
    int64_t left = MIN(milliseconds, guard.started + guard.timeout - steady_milliseconds());
    guard.lateness = reason;
    if (left <= 0)
        end_with(reason);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value = MILLISECONDS(left)}, NULL);
}

void guard_expect_soon(const char *reason)
{
    expect_within(PATIENCE_SECONDS * INT64_C(1000), reason);
}

void guard_expect(const char *reason)
{
    expect_within(INT64_MAX, reason);
}

/* An agent that cannot write all of its event may take the hook for broken, and run the tool. */
static void discard_input(void)
{
    enum {
        PAUSE_MILLISECONDS = 300
    };
    char chunk[1 << 16];
    struct pollfd input = {STDIN_FILENO, POLLIN};
    while (!isatty(input.fd) && poll(&input, 1, PAUSE_MILLISECONDS) > 0 &&
           read(input.fd, chunk, sizeof chunk) > 0)
        continue;
}

void guard_block(const char *reason)
{
    struct buffer safe = {0};
    text_add_printable(&safe, span_of(reason), KEEP_NEWLINES);
    guard_expect_soon(buffer_string(&safe));
    discard_input();
    end_with(buffer_string(&safe));
}
