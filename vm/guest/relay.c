#include "vm/guest/relay.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <termios.h>

#include "vm/guest/clock.h"
#include "vm/guest/files.h"
#include "vm/link/launch.h"

static void adjust_terminal(const struct guest_relay *relay, struct message *message)
{
    struct termios modes;
    struct winsize size;
    if (message->type == MESSAGE_TERMINAL_MODES && READ_PLAIN(&message->payload, modes))
        tcsetattr(relay->terminal, TCSANOW, &modes);
    else if (message->type == MESSAGE_TERMINAL_SIZE && READ_PLAIN(&message->payload, size))
        ioctl(relay->terminal, TIOCSWINSZ, &size);
}

static bool on_host_frame(struct guest_relay *relay, struct message *frame, struct error *err)
{
    if (frame->type == FRAME_PING) {
        clock_follow_host(reader_int(&frame->payload));
        queue_message(&relay->link, FRAME_PONG, NO_NUMBERS, NULL);
    } else if (frame->type == MESSAGE_TERMINAL_MODES || frame->type == MESSAGE_TERMINAL_SIZE) {
        adjust_terminal(relay, frame);
    } else if (frame->type >= FRAME_LAUNCH) {
        return mux_on_frame(&relay->mux, frame) || fail(err, "the host sent a malformed frame");
    } else if (!relay->shim_is_done) {
        channel_pass(&relay->shim, *frame);
    }
    return true;
}

static bool take_host_frames(struct guest_relay *relay, struct error *err)
{
    for (struct message frame; channel_next(&relay->link, &frame);) {
        if (!on_host_frame(relay, &frame, err))
            return false;
    }
    return true;
}

/* The port gives a page at a time, so a frame that has begun is read on without a wait between. */
static bool on_host(struct guest_relay *relay, struct error *err)
{
    struct channel *link = &relay->link;
    for (size_t begun = link->incoming.size - link->consumed;; begun = link->incoming.size) {
        if (!channel_fill(link, CHANNEL_NO_WAIT, err) || !take_host_frames(relay, err))
            return false;
        if (link->consumed || link->incoming.size == begun)
            return true;
    }
}

/* Takes `socket`, which is dropped if there is no room for it. `granted` is the host's socket that
 * it is to reach, or -1. The host is told first, since adding a stream may already close it. */
static void add_connection(struct guest_relay *relay, int socket, ssize_t granted)
{
    cleanup_fd int owned = socket;
    int id = socket < 0 ? -1 : mux_unused_stream(&relay->mux);
    if (id < 0)
        return;
    if (granted < 0)
        queue_message(&relay->link, FRAME_OPEN, NUMBERS(id), NULL);
    else
        queue_message(&relay->link, FRAME_OPEN_SOCKET, NUMBERS(id, granted), NULL);
    mux_add(&relay->mux, id, take_fd(&owned), FLOW_BOTH);
}

/* Returns whether there was one. */
static bool admit_visitor(struct guest_relay *relay, size_t granted)
{
    int socket = accept4(relay->listeners.items[granted], NULL, NULL, SOCK_CLOEXEC);
    add_connection(relay, socket, granted);
    return socket >= 0;
}

static bool has_socket(struct message message)
{
    reader_int(&message.payload);
    return message.type == MESSAGE_CONNECTED ||
           (message.type == MESSAGE_DIALLED && reader_int(&message.payload));
}

/* The sandbox can add to its own input, through /proc. */
static void report_input(struct guest_relay *relay)
{
    int unread;
    if (ioctl(relay->input, FIONREAD, &unread) == 0)
        queue_message(&relay->link, FRAME_INPUT_USED,
                      NUMBERS(MAX((int64_t)relay->mux.input_written - unread, 0)), NULL);
}

/* After the last message, the host waits only for the streams that it knows of. */
static void prepare_to_end(struct guest_relay *relay)
{
    for (size_t i = 0; i < relay->listeners.count; i++) {
        while (admit_visitor(relay, i))
            continue;
    }
    files_await_writes();
    report_input(relay);
}

static void on_shim_message(struct guest_relay *relay, struct message message)
{
    int fd;
    if (message.type == MESSAGE_READY && (fd = channel_take_fd(&relay->shim)) >= 0) {
        relay->terminal = fcntl(fd, F_DUPFD_CLOEXEC, 0);
        mux_add(&relay->mux, STREAM_TERMINAL, fd, FLOW_BOTH);
    } else if (has_socket(message)) {
        add_connection(relay, channel_take_fd(&relay->shim), -1);
    } else if (message.type == MESSAGE_STOPPED) {
        /* A terminal shows as ready only a moment after it was written to. */
        mux_prod(&relay->mux, STREAM_TERMINAL);
        mux_send(&relay->mux);
    } else if (is_last_message(message.type)) {
        prepare_to_end(relay);
    }
    channel_pass(&relay->link, message);
    relay->shim_is_done |= is_last_message(message.type);
}

static bool on_shim(struct guest_relay *relay, struct error *err)
{
    if (!channel_fill(&relay->shim, CHANNEL_NO_WAIT, err))
        return fail_within(err, "the sandbox ended unexpectedly");
    for (struct message message; channel_next(&relay->shim, &message);)
        on_shim_message(relay, message);
    return true;
}

/* If init woke at each small write to a stream, output would pass a quarter as fast. A request must
 * wake it at once, so that the broker decides while the kernel loads the program. */
static void set_patience(struct guest_relay *relay, bool is_patient)
{
    if (relay->is_patient != is_patient)
        sched_setscheduler(0, is_patient ? SCHED_BATCH : SCHED_OTHER, &(struct sched_param){0});
    relay->is_patient = is_patient;
}

enum {
    LINK,
    SHIM,
    STREAMS,
    LISTENERS,
};

static bool serve_once(struct guest_relay *relay, struct pollfd *ready, struct error *err)
{
    /* A shim that cannot be written to has ended, which reading will show. */
    struct error ignored;
    if (!channel_flush(&relay->shim, CHANNEL_NO_WAIT, &ignored))
        channel_discard(&relay->shim);
    mux_send(&relay->mux);
    if (!channel_flush(&relay->link, CHANNEL_NO_WAIT, err))
        return false;

    ready[LINK] = channel_poll(&relay->link);
    ready[SHIM] = relay->shim_is_done ? (struct pollfd){-1} : channel_poll(&relay->shim);
    if (poll(ready, LISTENERS + relay->listeners.count, -1) < 0)
        return fail_errno(err, "cannot wait for the host");
    if (ready[STREAMS].revents || ready[SHIM].revents)
        set_patience(relay, !ready[SHIM].revents);
    if (ready[STREAMS].revents) {
        mux_collect(&relay->mux);
        mux_send(&relay->mux); /* what was printed before a message goes before it */
    }
    for (size_t i = 0; i < relay->listeners.count; i++) {
        if (ready[LISTENERS + i].revents)
            admit_visitor(relay, i);
    }
    return (!(ready[SHIM].revents & ~POLLOUT) || on_shim(relay, err)) &&
           (!(ready[LINK].revents & ~POLLOUT) || on_host(relay, err));
}

void guest_relay_serve(struct guest_relay *relay, struct error *err)
{
    cleanup_free struct pollfd *ready =
        reallocate(NULL, LISTENERS + relay->listeners.count, sizeof *ready);
    ready[STREAMS] = (struct pollfd){relay->mux.events, POLLIN};
    for (size_t i = 0; i < relay->listeners.count; i++)
        ready[LISTENERS + i] = (struct pollfd){relay->listeners.items[i], POLLIN};
    for (bool healthy = take_host_frames(relay, err); healthy;)
        healthy = serve_once(relay, ready, err);
}
