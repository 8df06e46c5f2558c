#include "broker/network/gateway.h"

#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "broker/network/launch.h"
#include "common/clock.h"

enum {
    MOST_FAILURES = 5,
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

/* Reads once. Returns how many bytes came, or -1. */
static ssize_t receive(struct gateway *gateway, struct error *err)
{
    struct channel *channel = &gateway->peer.channel;
    size_t unread = channel->incoming.size - channel->consumed;
    if (!channel_fill(channel, CHANNEL_NO_WAIT, err))
        return -1;
    if (channel->received.count || channel->outgoing.size > MOST_QUEUED_BYTES) {
        error_set(err, channel->received.count ? "it sent a descriptor" : "it does not read");
        return -1;
    }
    for (struct message message; channel_next(channel, &message);) {
        if (!gateway->calls.on_message(gateway->calls.context, &message, err))
            return -1;
    }
    return channel->incoming.size - unread;
}

static void on_readable(int fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct gateway *gateway = argument;
    struct error err;
    if (receive(gateway, &err) < 0)
        give_up_on(gateway, &err);
    gateway->calls.after_messages(gateway->calls.context);
}

void gateway_catch_up(struct gateway *gateway)
{
    int waiting = 0;
    ioctl(gateway->peer.channel.fd, FIONREAD, &waiting);
    struct error err;
    for (ssize_t got = 1; waiting > 0 && got > 0; waiting -= got) {
        if ((got = receive(gateway, &err)) < 0)
            give_up_on(gateway, &err);
    }
}

static bool start(struct gateway *gateway)
{
    struct error err;
    gateway->peer.channel = channel_over(launch_gateway(&gateway->pid, &err));
    if (gateway->peer.channel.fd >= 0 &&
        peer_watch(&gateway->peer, gateway->base, on_readable, gateway, &err) &&
        gateway->calls.greet(gateway->calls.context, &err))
        return true;
    give_up_on(gateway, &err);
    return false;
}

void gateway_hand_over(struct gateway *gateway, const int *sockets, size_t count,
                       enum message_type type, const struct buffer *payload)
{
    struct channel *channel = &gateway->peer.channel;
    bool ready = (gateway->pid || (gateway->failures < MOST_FAILURES && start(gateway))) &&
                 channel->attached.count < MOST_QUEUED_SOCKETS;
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
    peer_send(&gateway->peer);
    struct pollfd readable = {gateway->peer.channel.fd, POLLIN};
    shutdown(readable.fd, SHUT_WR);
    int64_t began = clock_microseconds(CLOCK_MONOTONIC);
    struct error err = {.code = EPIPE};
    for (int left = LAST_WORDS_MILLISECONDS; left > 0 &&
                                             TEMP_FAILURE_RETRY(poll(&readable, 1, left)) > 0 &&
                                             receive(gateway, &err) >= 0;)
        left = LAST_WORDS_MILLISECONDS - (clock_microseconds(CLOCK_MONOTONIC) - began) / 1000;
    if (!err.code)
        report("the network gateway failed: %s", err.message);
    end_process(gateway);
    gateway->calls.on_end(gateway->calls.context, "the session ended first");
}
