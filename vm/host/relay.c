#include "vm/host/relay.h"

#include <fcntl.h>
#include <sys/param.h>
#include <sys/random.h>

#include "common/clock.h"
#include "shell-shim/network/loopback.h"
#include "vm/host/decoder.h"
#include "vm/host/pumps.h"
#include "vm/host/read_link.h"

enum {
    LINK_FD = FIRST_GIVEN_FD,
    BROKER_FD,
    WARDEN_FD,
    READS_FD, /* if there is one */
};

enum {
    PING_MILLISECONDS = 2000,
    /* Counted in pings and not in time, since the host may be suspended. */
    MOST_UNANSWERED_PINGS = 10,
    MOST_PINGS_SINCE_KILL = 2,
    MOST_PINGS_FOR_SOCKETS = 5, /* after the end, since a granted socket's server may never read */
    /* Past this much for either side, the guest is not listened to. */
    FULL_BACKLOG = 1 << 20,
    MOST_WAITING_SOCKETS = 256,
};

struct relay {
    struct channel link;
    struct channel broker;
    struct channel warden;
    struct read_link reads;
    struct mux mux;
    struct decoder decoder;
    int drained; /* for these two, see pumps_collect */
    int output_failure;
    bool impatient;
    int64_t next_ping;
    int unanswered_pings;
    bool killed; /* the command has been sent SIGKILL */
    int pings_since_kill;
    int pings_since_end;
};

static bool broker_is_behind(const struct relay *relay)
{
    return relay->broker.outgoing.size > FULL_BACKLOG ||
           relay->broker.attached.count > MOST_WAITING_SOCKETS;
}

static bool ping_if_due(struct relay *relay, struct error *err)
{
    if (steady_milliseconds() < relay->next_ping)
        return true;
    relay->next_ping = steady_milliseconds() + PING_MILLISECONDS;
    relay->pings_since_end += relay->decoder.finished;
    if (relay->killed && relay->pings_since_kill++ == MOST_PINGS_SINCE_KILL)
        return fail(err, "the microVM did not end when its command was killed");
    if (broker_is_behind(relay))
        return true;
    if (relay->unanswered_pings++ == MOST_UNANSWERED_PINGS)
        return fail(err, "the microVM hung: it has not answered for %d seconds",
                    MOST_UNANSWERED_PINGS * PING_MILLISECONDS / 1000);
    queue_message(&relay->link, FRAME_PING, NUMBERS(clock_microseconds(CLOCK_REALTIME)), NULL);
    return true;
}

static bool on_link(struct relay *relay, struct error *err)
{
    if (!channel_fill(&relay->link, CHANNEL_NO_WAIT, err))
        return err->code ? fail(err, "the microVM ended unexpectedly")
                         : fail_within(err, "the microVM cannot be trusted");
    relay->reads.is_caught_up = false;
    for (struct message frame; channel_next(&relay->link, &frame);) {
        relay->unanswered_pings = 0;
        if (frame.type == MESSAGE_READY) /* the guest is idle, so it gets the time promptly */
            relay->next_ping = 0;
        if (!read_link_on_guest(&relay->reads, frame, err) ||
            !decoder_take(&relay->decoder, frame, err))
            return false;
    }
    return true;
}

/* With the command gone, a signal can only be meant for the wait on whoever reads its output. */
static bool on_broker(struct relay *relay, struct error *err)
{
    if (!channel_fill(&relay->broker, CHANNEL_NO_WAIT, err))
        return false;
    for (struct message message; channel_next(&relay->broker, &message);) {
        if (!read_link_on_broker(&relay->reads, message, err))
            return false;
        channel_pass(&relay->link, message);
        int signal = message.type == MESSAGE_SIGNAL ? reader_int(&message.payload) : 0;
        relay->killed |= signal == SIGKILL;
        relay->impatient |=
            relay->decoder.finished && signal && signal != SIGWINCH && signal != SIGTSTP;
    }
    return true;
}

static bool serve_once(struct relay *relay, struct error *err)
{
    enum {
        BROKER,
        LINK,
        STREAMS,
        DRAINED,
        READS,
    };
    struct pollfd ready[] = {
        [BROKER] = channel_poll(&relay->broker),    [LINK] = channel_poll(&relay->link),
        [STREAMS] = {relay->mux.events, POLLIN},    [DRAINED] = {relay->drained, POLLIN},
        [READS] = {relay->reads.warden.fd, POLLIN},
    };
    if (broker_is_behind(relay) || relay->link.outgoing.size > FULL_BACKLOG)
        ready[LINK].events &= ~POLLIN;
    if (poll(ready, COUNT_OF(ready), MAX(relay->next_ping - steady_milliseconds(), 0)) < 0)
        return errno == EINTR || fail_errno(err, "cannot wait for the microVM");
    if (ready[DRAINED].revents)
        pumps_collect(&relay->drained, &relay->output_failure);
    if (ready[STREAMS].revents)
        mux_collect(&relay->mux);
    if ((ready[READS].revents && !read_link_pass(&relay->reads, err)) ||
        (ready[BROKER].revents & ~POLLOUT && !on_broker(relay, err)) ||
        (ready[LINK].revents & ~POLLOUT && !on_link(relay, err)) || !ping_if_due(relay, err))
        return false;
    mux_send(&relay->mux);
    if (!channel_flush(&relay->link, CHANNEL_NO_WAIT, err)) {
        if (err->code != EPIPE && err->code != ECONNRESET)
            return fail_within(err, "cannot reach the microVM");
        channel_discard(&relay->link); /* it has ended, which reading will show */
    }
    return channel_flush(&relay->broker, CHANNEL_NO_WAIT, err);
}

static bool is_over(const struct relay *relay)
{
    if (!relay->decoder.finished || relay->drained >= 0 ||
        !mux_has_delivered(&relay->mux, STREAM_TERMINAL))
        return false;
    return relay->pings_since_end > MOST_PINGS_FOR_SOCKETS ||
           decoder_has_served_sockets(&relay->decoder);
}

static bool send_launch(struct relay *relay, struct launch *launch, struct error *err)
{
    char go;
    if (read(WARDEN_FD, &go, 1) != 1 || getrandom(launch->host.seed, SEED_BYTES, 0) != SEED_BYTES)
        return fail_errno(err, "cannot launch the microVM");
    if (!mux_init(&relay->mux, &relay->link, err) ||
        (relay->drained = pumps_start(launch, &relay->mux, err)) < 0)
        return false;
    launch->host.time = clock_microseconds(CLOCK_REALTIME);
    cleanup_buffer struct buffer payload = {0};
    launch_put(&payload, launch);
    channel_queue(&relay->link, FRAME_LAUNCH, &payload);
    return true;
}

static bool serve(struct relay *relay, struct launch *launch, struct error *err)
{
    bool healthy = send_launch(relay, launch, err);
    while (healthy && !relay->impatient && !is_over(relay))
        healthy = serve_once(relay, err) && (relay->decoder.finished || pumps_check_input(err));
    pumps_consume_input(launch, relay->decoder.input_used);
    errno = relay->output_failure ?: relay->mux.output_failure;
    return healthy && (!errno || fail_errno(err, "cannot write the command's output"));
}

/* What the guest printed before it failed may be all that explains why. */
static void finish_output(struct relay *relay)
{
    enum {
        PATIENCE_MILLISECONDS = 1000
    };
    mux_free(&relay->mux);
    if (relay->drained >= 0)
        poll(&(struct pollfd){relay->drained, POLLIN}, 1, PATIENCE_MILLISECONDS);
}

static _Noreturn void relay_main(const struct jail *jail, struct launch *launch,
                                 struct given_fds fds)
{
    static struct relay relay = {{LINK_FD}, {BROKER_FD}, {WARDEN_FD}, .drained = -1};
    relay.reads =
        (struct read_link){{fds.count > READS_FD - LINK_FD ? READS_FD : -1}, &relay.broker};
    struct decoder *decoder = &relay.decoder;
    *decoder = (struct decoder){&relay.mux, &relay.broker, &relay.warden,
                                .has_terminal = launch->plan.terminal_fds, .next_socket = -1};
    VEC_EACH (mount, &launch->plan.mounts)
        decoder->granted_sockets += mount->kind == MOUNT_SOCKET;
    struct error err;
    if (!jail_confine_relay(jail, fds, &err) || !decoder_listen(decoder, &err)) {
        report("%s", err.message);
        _exit(EXIT_WEIR_FAILED);
    }
    if (!serve(&relay, launch, &err)) {
        read_link_salvage(&relay.reads);
        finish_output(&relay);
        channel_discard(&relay.warden);
        queue_message(&relay.warden, MESSAGE_FAILED, NO_NUMBERS, err.message);
    }
    _exit(channel_flush(&relay.broker, CHANNEL_WAIT, &err) &&
                  channel_flush(&relay.warden, CHANNEL_WAIT, &err)
              ? 0
              : EXIT_WEIR_FAILED);
}

int relay_start(const struct jail *jail, struct launch *launch, int link, int broker, int reads,
                struct error *err)
{
    cleanup_fd int control = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (!loopback_raise(control, err))
        return -1;
    int ends[2];
    pid_t pid = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0 ? -1 : fork();
    if (pid < 0) {
        error_set_errno(err, "cannot start the relay");
        return -1;
    }
    if (pid == 0)
        relay_main(jail, launch,
                   reads < 0 ? GIVEN(link, broker, ends[1]) : GIVEN(link, broker, ends[1], reads));
    close(ends[1]);
    return ends[0];
}
