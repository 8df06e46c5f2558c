#include "broker/network/gateway.h"

#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <sys/wait.h>

#include "broker/network/launch.h"
#include "common/clock.h"

enum {
    MOST_FAILURES = 5,
    MOST_DESCRIPTORS = 2, /* with one message */
    OUTCOMES_WAIT_MICROSECONDS = 2000,
    LAST_WORDS_MILLISECONDS = 2000,
    /* What may wait for a gateway that does not read. */
    MOST_QUEUED_SOCKETS = 4096,
    MOST_QUEUED_BYTES = 64 << 20,
};

/* Returns its wait status. */
static int end_process(struct gateway *gateway)
{
    int status = 0;
    if (gateway->pid > 0) {
        kill(gateway->pid, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(gateway->pid, &status, 0));
    }
    gateway->pid = 0;
    peer_close(&gateway->peer);
    peer_close(&gateway->outcomes);
    unwatch(&gateway->outcomes_due);
    gateway->outcomes_wait = false;
    return status;
}

static void give_up_on(struct gateway *gateway, struct error *err)
{
    bool hung_up = err->code == EPIPE || err->code == ECONNRESET;
    int status = end_process(gateway);
    if (hung_up && WIFSIGNALED(status))
        error_set(err, "it was ended by signal %d", WTERMSIG(status));
    else if (hung_up)
        error_set(err, "it exited with status %d", WEXITSTATUS(status));
    error_prepend(err, "the network gateway failed");
    gateway->calls.on_end(gateway->calls.context, err->message);
    if (++gateway->failures == 1)
        report("%s. The next connection starts a new one", err->message);
    else if (gateway->failures == MOST_FAILURES)
        report("%s. After %d failures in a row, this session has no network", err->message,
               MOST_FAILURES);
}

static bool fill(struct channel *channel, struct error *err)
{
    if (!channel_fill(channel, CHANNEL_NO_WAIT, err))
        return false;
    return channel->outgoing.size <= MOST_QUEUED_BYTES || fail(err, "it does not read");
}

static bool handle(struct gateway *gateway, struct channel *channel, struct error *err)
{
    for (struct message message; channel_next(channel, &message);) {
        if ((message.type == MESSAGE_NET_OUTCOME) != (channel == &gateway->outcomes.channel))
            return fail(err, "it sent a message on the wrong channel");
        if (!gateway->calls.on_message(gateway->calls.context, &message, err))
            return false;
    }
    /* A message's descriptors come with its first bytes, and its handler takes them. */
    bool midway = channel == &gateway->peer.channel && channel->consumed < channel->incoming.size;
    return channel->received.count <= (midway ? MOST_DESCRIPTORS : 0) ||
           fail(err, "it sent a descriptor");
}

/* Reads only what has come by now, however fast more follows. */
static bool take_outcomes(struct gateway *gateway, struct error *err)
{
    struct channel *channel = &gateway->outcomes.channel;
    int waiting = 0;
    ioctl(channel->fd, FIONREAD, &waiting);
    while (waiting > 0) {
        size_t unread = channel->incoming.size - channel->consumed;
        if (!fill(channel, err) || !handle(gateway, channel, err))
            return false;
        waiting -= channel->incoming.size - unread;
    }
    return true;
}

/* The outcomes that were sent before a request are taken before it, and those of a gateway that has
 * died, before its end. */
static bool receive(struct gateway *gateway, struct error *err)
{
    struct channel *channel = &gateway->peer.channel;
    bool filled = fill(channel, err);
    return take_outcomes(gateway, err) && filled && handle(gateway, channel, err);
}

static void let_outcomes_wait(struct gateway *gateway)
{
    const struct itimerspec soon = {.it_value.tv_nsec = OUTCOMES_WAIT_MICROSECONDS * 1000L};
    if (gateway->outcomes_wait || !gateway->pid ||
        timerfd_settime(event_get_fd(gateway->outcomes_due), 0, &soon, NULL) < 0)
        return;
    gateway->outcomes_wait = true;
    gateway->waiting_since = clock_microseconds(CLOCK_MONOTONIC);
    event_del(gateway->outcomes.readable);
}

static void on_readable(int fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct gateway *gateway = argument;
    struct error err;
    if (!receive(gateway, &err))
        give_up_on(gateway, &err);
    /* All outcomes have just been taken, so the wait can begin anew before its timer fires. */
    int64_t waited = clock_microseconds(CLOCK_MONOTONIC) - gateway->waiting_since;
    if (waited > OUTCOMES_WAIT_MICROSECONDS * 2 / 3)
        gateway->outcomes_wait = false;
    gateway->calls.after_messages(gateway->calls.context);
    let_outcomes_wait(gateway);
}

static void on_outcomes(int fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct gateway *gateway = argument;
    struct channel *channel = &gateway->outcomes.channel;
    struct error err;
    if (!fill(channel, &err) || !handle(gateway, channel, &err)) {
        struct error first = err;
        give_up_on(gateway, receive(gateway, &err) ? &first : &err); /* it may have said why */
    }
    gateway->calls.after_messages(gateway->calls.context);
}

static void on_outcomes_due(int fd, short what, void *argument)
{
    struct gateway *gateway = argument;
    eventfd_read(fd, &(eventfd_t){0}); /* a timer reads the same */
    gateway->outcomes_wait = false;
    event_add(gateway->outcomes.readable, NULL);
    on_outcomes(fd, what, gateway);
}

void gateway_catch_up(struct gateway *gateway)
{
    struct error err;
    if (!take_outcomes(gateway, &err))
        give_up_on(gateway, &err);
}

/* libevent's own timers are either a whole tick late, or cost a system call at every turn. */
static bool start(struct gateway *gateway)
{
    struct error err;
    struct event_base *base = gateway->base;
    if (launch_gateway(&gateway->pid, &gateway->peer.channel.fd, &gateway->outcomes.channel.fd,
                       &err) &&
        peer_watch(&gateway->peer, base, on_readable, gateway, &err) &&
        peer_watch(&gateway->outcomes, base, on_outcomes, gateway, &err) &&
        (gateway->outcomes_due =
             watch_fd(base, timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC),
                      on_outcomes_due, gateway, &err)) &&
        gateway->calls.greet(gateway->calls.context, &err))
        return true;
    give_up_on(gateway, &err);
    return false;
}

void gateway_expect_tls(struct gateway *gateway)
{
    if (!gateway->is_used && start(gateway))
        queue_message(&gateway->peer.channel, MESSAGE_EXPECT_TLS, NO_NUMBERS, NULL);
}

void gateway_hand_over(struct gateway *gateway, const int *sockets, size_t count,
                       enum message_type type, const struct buffer *payload)
{
    struct channel *channel = &gateway->peer.channel;
    bool ready = (gateway->pid || (gateway->failures < MOST_FAILURES && start(gateway))) &&
                 channel->attached.count < MOST_QUEUED_SOCKETS;
    gateway->is_used = true;
    for (size_t i = 0; i < count; i++) {
        if (ready)
            channel_attach(channel, sockets[i]);
        else
            close(sockets[i]);
    }
    if (ready)
        channel_queue(channel, type, payload);
}

void gateway_stop(struct gateway *gateway)
{
    if (!gateway->pid)
        return;
    if (!gateway->is_used) { /* it has nothing to report, and may still be starting */
        end_process(gateway);
        return;
    }
    peer_send(&gateway->peer);
    struct pollfd readable[] = {{gateway->peer.channel.fd, POLLIN},
                                {gateway->outcomes.channel.fd, POLLIN}};
    shutdown(readable[0].fd, SHUT_WR);
    int64_t began = clock_microseconds(CLOCK_MONOTONIC);
    struct error err = {.code = EPIPE};
    for (int left = LAST_WORDS_MILLISECONDS;
         left > 0 && TEMP_FAILURE_RETRY(poll(readable, COUNT_OF(readable), left)) > 0 &&
         receive(gateway, &err);)
        left = LAST_WORDS_MILLISECONDS - (clock_microseconds(CLOCK_MONOTONIC) - began) / 1000;
    if (!err.code)
        report("the network gateway failed: %s", err.message);
    end_process(gateway);
    gateway->calls.on_end(gateway->calls.context, "the session ended first");
}
