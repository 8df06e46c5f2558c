#include "broker/cli/session/feeder.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>

#include "common/clock.h"
#include "common/members.h"
#include "common/process.h"

enum {
    CHUNK_BYTES = 256 << 10,
    LOOK_MILLISECONDS = 100,
    STUCK_MILLISECONDS = 1000,
};

static bool in_foreground(void)
{
    pid_t group = tcgetpgrp(STDIN_FILENO);
    return group < 0 || group == getpgrp();
}

bool feeder_finds_terminal(void)
{
    return isatty(STDIN_FILENO) && isatty(STDOUT_FILENO) && isatty(STDERR_FILENO) &&
           in_foreground();
}

json_t *feeder_terminal_size(void)
{
    struct winsize size = {0};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    return json_pack("{s:i,s:i}", "rows", size.ws_row ?: 24, "columns", size.ws_col ?: 80);
}

static void make_raw(const struct feeder *feeder)
{
    struct termios raw = feeder->saved;
    cfmakeraw(&raw);
    if (feeder->has_terminal)
        tcsetattr(STDIN_FILENO, TCSANOW, &raw);
}

static void restore_terminal(const struct feeder *feeder)
{
    if (feeder->has_terminal && in_foreground())
        tcsetattr(STDIN_FILENO, TCSANOW, &feeder->saved);
}

void feeder_send(struct feeder *feeder, const char *method, json_t *params)
{
    struct error ignored;
    json_object_set_new(params, "request", json_integer(feeder->run));
    pthread_mutex_lock(&feeder->sending);
    if (string_equal(method, "command.input"))
        feeder->last_input = feeder->client->last_id + 1;
    client_send(feeder->client, method, params, &ignored);
    pthread_mutex_unlock(&feeder->sending);
}

void feeder_on_reply(struct feeder *feeder, json_t *reply)
{
    if (number_in(reply, "id") != feeder->last_input)
        return;
    feeder->input_refused = json_object_get(reply, "error");
    eventfd_write(feeder->room, 1);
}

static void send_signal(struct feeder *feeder, int number)
{
    feeder_send(feeder, "command.signal", json_pack("{s:i}", "signal", number));
}

/* SIGTSTP would do nothing to the command, which has no shell over it. */
static void suspend(struct feeder *feeder)
{
    send_signal(feeder, SIGSTOP);
    restore_terminal(feeder);
    send_blocked_signal(getpid(), SIGTSTP);
    make_raw(feeder);
    send_signal(feeder, SIGCONT);
}

/* Returns the signal if it is one that asks for an end, or else 0. */
static int on_signal(struct feeder *feeder)
{
    struct signalfd_siginfo signal;
    if (read(feeder->signals, &signal, sizeof signal) != sizeof signal)
        return 0;
    int number = (int)signal.ssi_signo;
    feeder->interrupted |= number == SIGINT && signal.ssi_code == SI_KERNEL;
    if (number == SIGTSTP)
        suspend(feeder);
    else if (number == SIGWINCH && feeder->has_terminal)
        feeder_send(feeder, "command.resize", feeder_terminal_size());
    else if (number != SIGWINCH)
        send_signal(feeder, number);
    bool ends = number == SIGHUP || number == SIGINT || number == SIGQUIT || number == SIGTERM;
    return ends ? number : 0;
}

/* Keys are not for a job in the background, nor while a pager in its pipeline has the terminal. */
static bool may_read(const struct feeder *feeder)
{
    struct termios modes;
    return feeder->has_terminal || tcgetattr(STDIN_FILENO, &modes) < 0 ||
           (in_foreground() && modes.c_lflag & ICANON);
}

/* Returns whether it has sent something, and must now wait for room. */
static bool send_input(struct feeder *feeder)
{
    static char bytes[CHUNK_BYTES];
    ssize_t size = read(STDIN_FILENO, bytes, sizeof bytes);
    if (size < 0 && (errno == EAGAIN || errno == EINTR))
        return false;
    if (size < 0 && errno != EIO) /* which is how a terminal's input ends */
        report("the command's input is cut short, since it cannot be read: %s", strerror(errno));
    feeder->has_input = size > 0;
    if (size > 0 && feeder->has_terminal)
        feeder->interrupt_typed = memchr(bytes, feeder->saved.c_cc[VINTR], size);
    feeder_send(feeder, "command.input",
                size > 0 ? json_pack("{s:o}", "data", wire_from_bytes((struct span){bytes, size}))
                         : json_pack("{s:b}", "close", true));
    return true;
}

/* The session reads no more from a client whose output is stuck, and so would miss the signal.
 * Closing the connection ends the command. */
static void exit_if_stuck(const struct feeder *feeder, int signal, int64_t signalled_at)
{
    int64_t since = feeder->writing_since, now = steady_milliseconds();
    if (!since || now - since < STUCK_MILLISECONDS || now - signalled_at < STUCK_MILLISECONDS)
        return;
    restore_terminal(feeder);
    _exit(128 + signal);
}

static void *feed(void *argument)
{
    struct feeder *feeder = argument;
    int ending = 0;
    int64_t signalled_at = 0;
    for (bool has_room = true, keeps_off = false;;) {
        bool reads = has_room && !keeps_off && feeder->has_input && !feeder->input_refused;
        struct pollfd ready[] = {
            {feeder->signals, POLLIN}, {feeder->room, POLLIN}, {reads ? STDIN_FILENO : -1, POLLIN}};
        poll(ready, COUNT_OF(ready), ending || keeps_off ? LOOK_MILLISECONDS : -1);
        int signal = ready[0].revents ? on_signal(feeder) : 0;
        if (signal) {
            ending = signal;
            signalled_at = steady_milliseconds();
        }
        if (ending)
            exit_if_stuck(feeder, ending, signalled_at);
        if (ready[1].revents)
            has_room = eventfd_read(feeder->room, &(eventfd_t){0}) == 0;
        keeps_off = ready[2].revents && !may_read(feeder);
        if (ready[2].revents && !keeps_off)
            has_room = !send_input(feeder);
    }
    return NULL;
}

/* One that this process was told to ignore, as by nohup, is not passed on. */
static int take_signals(void)
{
    static const int taken[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1,
                                SIGUSR2, SIGALRM, SIGTSTP, SIGWINCH};
    sigset_t signals = signals_not_ignored(taken, COUNT_OF(taken));
    signal(SIGPIPE, SIG_IGN);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    return signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
}

bool feeder_start(struct feeder *feeder, json_t *run, struct error *err)
{
    cleanup_json json_t *params = run;
    pthread_mutex_init(&feeder->sending, NULL);
    if ((feeder->signals = take_signals()) < 0 || (feeder->room = eventfd(0, EFD_CLOEXEC)) < 0 ||
        (feeder->has_terminal && tcgetattr(STDIN_FILENO, &feeder->saved) < 0))
        return fail_errno(err, "cannot prepare for the command");
    if ((feeder->run = client_send(feeder->client, "command.run", take_pointer(&params), err)) < 0)
        return false;
    make_raw(feeder);
    if ((errno = start_detached_thread(feed, feeder)) == 0)
        return true;
    error_set_errno(err, "cannot start a thread for the command's input");
    restore_terminal(feeder);
    return false;
}

void feeder_stop(struct feeder *feeder, int status)
{
    restore_terminal(feeder);
    pass_on_interrupt(status, feeder->interrupted, feeder->interrupt_typed);
}
