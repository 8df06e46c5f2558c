#include "broker/session/loop.h"

#include <sys/signalfd.h>

#include "broker/api/api.h"
#include "broker/history/seal/seals.h"
#include "broker/limits/deadline.h"
#include "broker/review/lookout.h"
#include "broker/session/files.h"
#include "broker/session/reload.h"
#include "common/file.h"
#include "common/process.h"

enum {
    GRACE_SECONDS = 2,  /* for programs to end by themselves */
    STUCK_SECONDS = 10, /* and then for the sandbox to report that they have been killed */
};

static void loop_signals(sigset_t *signals)
{
    static const int taken[] = {SIGHUP,  SIGINT,  SIGQUIT,  SIGTERM, SIGUSR1, SIGUSR2, SIGALRM,
                                SIGTSTP, SIGCONT, SIGWINCH, SIGPIPE, SIGXFSZ, SIGTTIN};
    sigemptyset(signals);
    for (size_t i = 0; i < COUNT_OF(taken); i++)
        sigaddset(signals, taken[i]);
}

void loop_block_signals(sigset_t *before)
{
    sigset_t signals;
    loop_signals(&signals);
    sigprocmask(SIG_BLOCK, &signals, before);
}

static void finish(struct loop *loop, int exit_status)
{
    loop->exit_status = loop->resident ? 0 : exit_status;
    loop->finished = true;
    event_base_loopbreak(loop->base);
}

static void press(struct loop *loop, int signal, int seconds)
{
    queue_message(&loop->shim->channel, MESSAGE_SIGNAL, NUMBERS(signal, true), NULL);
    peer_send(loop->shim);
    event_add(loop->overdue, &(struct timeval){seconds});
}

static void on_overdue(int fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct loop *loop = argument;
    if (loop->killed)
        finish(loop, 128 + SIGKILL);
    else
        press(loop, SIGKILL, STUCK_SECONDS);
    loop->killed = true;
}

static void begin_to_end(struct loop *loop, int signal)
{
    loop->overdue = loop->overdue ?: evtimer_new(loop->base, on_overdue, loop);
    loop->killed = signal == SIGKILL;
    if (loop->network && !loop->booting)
        press(loop, signal, GRACE_SECONDS);
    else
        finish(loop, 128 + signal);
}

void loop_stop(struct loop *loop)
{
    loop->was_stopped = true;
    if (!loop->overdue)
        begin_to_end(loop, SIGTERM);
}

void loop_kill(struct loop *loop)
{
    if (!loop->finished)
        begin_to_end(loop, SIGKILL);
}

static void continue_command(struct loop *loop)
{
    struct terminal *terminal = loop->terminal;
    if (terminal->wanted && terminal_in_foreground(terminal))
        terminal_engage(terminal);
    /* After a hang-up, a job that restores the modes on its way out must not be stopped for it. */
    bool in_foreground = terminal->engaged || terminal_has_hung_up(terminal);
    queue_message(&loop->shim->channel, MESSAGE_CONTINUE, NUMBERS(in_foreground), NULL);
}

/* Stops Weir as the command was stopped, so that the user's shell sees a stopped job. A Ctrl-Z that
 * a raw terminal passed on was meant for the rest of Weir's pipeline too. */
static void suspend(struct loop *loop)
{
    struct terminal *terminal = loop->terminal;
    decider_flush(loop->commands->decider);
    terminal_release(terminal);
    send_blocked_signal(terminal->suspend_typed ? 0 : getpid(), SIGTSTP);
    terminal->suspend_typed = loop->suspending = false;
}

/* The one that woke Weir would continue the command a second time, after it may have stopped anew.
 */
static void drop_continue_signal(void)
{
    sigset_t woken;
    sigemptyset(&woken);
    sigaddset(&woken, SIGCONT);
    sigtimedwait(&woken, NULL, &(struct timespec){0});
}

static void on_command_stopped(struct loop *loop, int signal)
{
    struct terminal *terminal = loop->terminal;
    if (terminal->fds && !terminal->engaged && (signal == SIGTTIN || signal == SIGTTOU)) {
        terminal->wanted = true;
        terminal_engage(terminal);
        /* With no shell left to give Weir the terminal, the kernel would hang the job up too. */
        if (!terminal->engaged)
            queue_message(&loop->shim->channel, MESSAGE_SIGNAL, NUMBERS(SIGHUP, true), NULL);
    } else if (terminal->engaged || loop->suspending) {
        suspend(loop);
    } else {
        return; /* whoever stopped it in the sandbox can continue it */
    }
    drop_continue_signal();
    continue_command(loop);
}

static bool on_ready(struct loop *loop, struct error *err)
{
    struct terminal *terminal = loop->terminal;
    loop->booting = false;
    if (terminal->fds) {
        if (!terminal_attach(terminal, channel_take_fd(&loop->shim->channel), loop->shim,
                             loop->base, err))
            return false;
        if (terminal->wanted && terminal_in_foreground(terminal))
            terminal_engage(terminal);
    }
    return release_standard_streams(terminal->fds, err) && lifetime_on_ready(loop->api, err);
}

static bool on_message(struct loop *loop, struct message *message, struct error *err)
{
    struct reader *payload = &message->payload;
    bool understood = true;
    switch (message->type) {
    case MESSAGE_READY:
        return on_ready(loop, err);
    case MESSAGE_FAILED:
        return fail(err, "%s", reader_string(payload));
    case MESSAGE_EXEC:
        disk_on_exec(loop);
        network_catch_up(loop->network);
        understood = commands_on_exec(loop->commands, payload);
        break;
    case MESSAGE_REPOSITORY:
        understood = commands_on_repository(loop->commands, payload);
        break;
    case MESSAGE_OUTCOME:
        disk_on_outcome(loop, *payload);
        understood = commands_on_outcome(loop->commands, payload);
        break;
    case MESSAGE_FS_ASK:
        network_catch_up(loop->network);
        __attribute__((fallthrough));
    case MESSAGE_FS_WITHDRAW:
    case MESSAGE_FS_OUTCOME:
    case MESSAGE_FS_SEEN:
        understood = files_on_shim(loop->commands, message);
        break;
    case MESSAGE_CAUGHT_UP:
        understood = reader_finished(payload) && waits_on_caught_up(&loop->waits);
        break;
    case MESSAGE_RUN_OUTPUT:
    case MESSAGE_RUN_FED:
    case MESSAGE_RUN_ENDED:
        understood = run_calls_on_shim(loop->api, message);
        break;
    case MESSAGE_FILE_DONE:
        understood = file_calls_on_done(loop->api, payload);
        break;
    case MESSAGE_WITHDRAW:
        understood = commands_on_withdraw(loop->commands, payload);
        break;
    case MESSAGE_FORESEEN:
        understood = checks_on_foreseen(loop->api, payload);
        break;
    case MESSAGE_ALLOCATING:
        disk_look_soon(loop);
        break;
    case MESSAGE_CEILING_HIT:
        understood = hits_on_shim(loop, payload);
        break;
    case MESSAGE_STOPPED: {
        int signal = reader_below(payload, NSIG);
        if ((understood = reader_finished(payload)))
            on_command_stopped(loop, signal);
        break;
    }
    case MESSAGE_FINISHED:
        finish(loop, reader_int(payload) & 0xFF);
        break;
    default:
        understood = network_on_shim(loop->network, message);
    }
    return (understood && !payload->failed) ||
           fail(err, "the sandbox sent a malformed message of type %lld", (long long)message->type);
}

static void on_flush_due(int fd, short what, void *decider)
{
    (void)fd, (void)what;
    decider_flush(decider);
}

static void on_seal_due(int fd, short what, void *decider)
{
    (void)fd, (void)what;
    decider_seal(decider);
}

/* A build changes thousands of files, and the outcome of each can share the next decision's commit.
 */
static void flush_soon(struct loop *loop)
{
    static const struct timeval delay = {.tv_usec = 20000};
    struct decider *decider = loop->commands->decider;
    loop->flush = loop->flush ?: evtimer_new(loop->base, on_flush_due, decider);
    if (!evtimer_pending(loop->flush, NULL))
        evtimer_add(loop->flush, &delay);
}

static void on_shim_readable(int fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct loop *loop = argument;
    bool healthy = channel_fill(&loop->shim->channel, CHANNEL_NO_WAIT, loop->err) ||
                   fail_within(loop->err, "the sandbox ended unexpectedly");
    bool can_wait = true;
    for (struct message message;
         healthy && !loop->finished && channel_next(&loop->shim->channel, &message);) {
        can_wait &= message.type == MESSAGE_FS_OUTCOME;
        healthy = on_message(loop, &message, loop->err);
    }
    if (!healthy || loop->finished) {
        event_base_loopbreak(loop->base);
        return;
    }
    network_send(loop->network);
    if (can_wait)
        flush_soon(loop);
    else
        decider_flush(loop->commands->decider);
}

static bool would_end_command(int number)
{
    struct sigaction action;
    return number != SIGTSTP && number != SIGWINCH &&
           (number == SIGKILL ||
            (sigaction(number, NULL, &action) == 0 && action.sa_handler != SIG_IGN));
}

static void forward(struct loop *loop, const struct signalfd_siginfo *signal)
{
    int number = (int)signal->ssi_signo == loop->killing_signal ? SIGKILL : signal->ssi_signo;
    /* Keys and hang-ups reach a whole job; `kill` reaches one process. */
    bool whole_group = signal->ssi_code == SI_KERNEL || number == SIGINT || number == SIGQUIT ||
                       number == SIGTSTP || number == SIGHUP;
    queue_message(&loop->shim->channel, MESSAGE_SIGNAL, NUMBERS(number, whole_group), NULL);
    loop->interrupted |= number == SIGINT && signal->ssi_code == SI_KERNEL;
    loop->suspending |= number == SIGTSTP;
    if (loop->booting && would_end_command(number))
        finish(loop, 128 + number);
}

static void on_resident_signal(struct loop *loop, int number)
{
    const int harmless[] = {SIGPIPE, SIGXFSZ, SIGTTIN, SIGCONT};
    for (size_t i = 0; i < COUNT_OF(harmless); i++) {
        if (number == harmless[i])
            return;
    }
    if (would_end_command(number))
        loop_stop(loop);
}

static void on_signal(int fd, short what, void *argument)
{
    (void)what;
    struct loop *loop = argument;
    for (struct signalfd_siginfo signal; read(fd, &signal, sizeof signal) == sizeof signal;) {
        if (loop->resident) {
            on_resident_signal(loop, (int)signal.ssi_signo);
            continue;
        }
        switch (signal.ssi_signo) {
        case SIGPIPE:
        case SIGXFSZ:
        case SIGTTIN:
            break; /* the call that raised it has failed, which is enough */
        case SIGCONT:
            terminal_release(loop->terminal); /* the shell may have changed its modes */
            continue_command(loop);
            break;
        case SIGWINCH:
            terminal_copy_size(loop->terminal);
            if (!loop->terminal->engaged)
                forward(loop, &signal);
            break;
        default:
            forward(loop, &signal);
        }
    }
    peer_send(loop->shim);
}

bool loop_run(struct loop *loop, struct error *err)
{
    sigset_t signals;
    loop_signals(&signals);
    loop->err = err;
    prefer_prompt_wakeups();
    loop->signals = signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
    if (loop->signals < 0 || !(loop->base = event_base_new()))
        return fail_errno(err, "cannot start the event loop");

    loop->waits = (struct waits){loop->base, loop->network ? loop->shim : NULL,
                                 &loop->commands->decider->history.syncer};
    waits_init(&loop->waits);
    loop->vigil = (struct vigil){loop->commands->decider, &loop->waits, loop->network,
                                 loop->api->options->workspace->state_root};
    vigil_start(&loop->vigil, loop->api->options->config->approval_timeout);
    loop->signalled = event_new(loop->base, loop->signals, EV_READ | EV_PERSIST, on_signal, loop);
    if (loop->network && !(peer_watch(loop->shim, loop->base, on_shim_readable, loop, err) &&
                           network_start(loop->network, &loop->waits, err)))
        return false;
    hits_start(loop);
    if (!deadline_start(loop, err) || !disk_start(loop, err))
        return false;
    if (!reloader_start(loop->reloader, loop->base, err) || !api_start(loop->api, err) ||
        (!loop->network && !lifetime_on_ready(loop->api, err)))
        return false;
    if (loop->lookout && !lookout_start(loop->lookout, loop->base, loop->keeper, err))
        return false;
    loop->sealing = event_new(loop->base, -1, EV_PERSIST, on_seal_due, loop->commands->decider);
    evtimer_add(loop->sealing, &(struct timeval){SECONDS_BETWEEN_SEALS});
    if (event_add(loop->signalled, NULL) < 0 || event_base_dispatch(loop->base) != 0)
        return fail_errno(err, "cannot run the event loop");
    disk_finish(loop);
    loop->exit_status = hits_finish(loop);
    return loop->finished;
}

void loop_free(struct loop *loop)
{
    if (loop->lookout)
        lookout_stop(loop->lookout);
    vigil_free(&loop->vigil);
    waits_free(&loop->waits);
    drop_event(&loop->overdue);
    drop_event(&loop->flush);
    drop_event(&loop->sealing);
    unwatch(&loop->deadline);
    disk_free(&loop->disk);
    drop_event(&loop->signalled);
    if (loop->base)
        event_base_free(loop->base);
    close_fd(&loop->signals);
}
