#include "vm/host/decoder.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/un.h>

#include "common/text/text.h"

enum {
    SOCKET_BUFFER_BYTES = 128 << 10, /* which the kernel doubles */
    MOST_COMPLAINT_BYTES = 1000,
};

/* Left alone, the kernel would let each connection's buffers grow to megabytes. */
static int bounded_socket(void)
{
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){SOCKET_BUFFER_BYTES}, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &(int){SOCKET_BUFFER_BYTES}, sizeof(int));
    return fd;
}

bool decoder_listen(struct decoder *decoder, struct error *err)
{
    struct sockaddr_in *address = &decoder->address;
    *address = (struct sockaddr_in){AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    decoder->listener = bounded_socket();
    return (bind(decoder->listener, (void *)address, sizeof *address) == 0 &&
            listen(decoder->listener, 1) == 0 &&
            getsockname(decoder->listener, (void *)address, &(socklen_t){sizeof *address}) == 0) ||
           fail_errno(err, "cannot listen for the guest's connections");
}

/* TCP, since the gateway resets a connection whose response was cut short. Returns the near end. */
static int make_pair(struct decoder *decoder)
{
    cleanup_fd int near = bounded_socket();
    cleanup_fd int room_to_accept = fcntl(near, F_DUPFD_CLOEXEC, 0);
    if (room_to_accept < 0 || connect(near, (void *)&decoder->address, sizeof decoder->address) < 0)
        return -1;
    close_fd(&room_to_accept);
    decoder->next_socket = accept4(decoder->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (decoder->next_socket >= 0)
        return take_fd(&near);
    /* What is left in the backlog would be taken for the next connection. */
    close_fd(&decoder->listener);
    struct error ignored;
    if (!decoder_listen(decoder, &ignored))
        close_fd(&decoder->listener);
    return -1;
}

static int connect_granted(size_t which)
{
    struct sockaddr_un address = {AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%zu", which);
    cleanup_fd int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    return connect(fd, (void *)&address, sizeof address) == 0 ? take_fd(&fd) : -1;
}

static bool on_open(struct decoder *decoder, struct message *frame)
{
    bool is_granted = frame->type == FRAME_OPEN_SOCKET;
    int id = reader_below(&frame->payload, MAX_STREAMS);
    size_t which = is_granted ? reader_below(&frame->payload, decoder->granted_sockets) : 0;
    if (!reader_finished(&frame->payload) || id < FIRST_CONNECTION || decoder->mux->streams[id] ||
        decoder->next_socket >= 0)
        return false;
    decoder->is_granted[id] = is_granted;
    mux_add(decoder->mux, id, is_granted ? connect_granted(which) : make_pair(decoder), FLOW_BOTH);
    return true;
}

static bool on_ready(struct decoder *decoder)
{
    int ends[2];
    if (decoder->ready)
        return false;
    decoder->ready = true;
    if (decoder->has_terminal) {
        if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
            return false;
        mux_add(decoder->mux, STREAM_TERMINAL, ends[0], FLOW_BOTH);
        channel_attach(decoder->broker, ends[1]);
    }
    queue_message(decoder->broker, MESSAGE_READY, NO_NUMBERS, NULL);
    return true;
}

/* The broker must get a descriptor with exactly those messages for which it takes one. */
static bool on_connection(struct decoder *decoder, struct message message)
{
    bool has_socket = decoder->next_socket >= 0;
    if (has_socket)
        channel_attach(decoder->broker, take_fd(&decoder->next_socket));
    if (message.type == MESSAGE_DIALLED)
        queue_message(decoder->broker, MESSAGE_DIALLED,
                      NUMBERS(reader_int(&message.payload), has_socket), NULL);
    else if (has_socket)
        channel_pass(decoder->broker, message);
    return !message.payload.failed;
}

static bool on_finished(struct decoder *decoder, struct reader *payload)
{
    int64_t status = reader_below(payload, UINT8_MAX + 1);
    if ((decoder->finished = reader_finished(payload)))
        queue_message(decoder->warden, MESSAGE_FINISHED, NUMBERS(status), NULL);
    return decoder->finished;
}

/* Weir will print it, so it is marked as the guest's, and kept to one line. */
static bool on_failed(struct decoder *decoder, struct reader *payload)
{
    struct span complaint = span_of(reader_string(payload));
    complaint.size = MIN(complaint.size, MOST_COMPLAINT_BYTES);
    cleanup_buffer struct buffer text = {0};
    buffer_add_string(&text, "the microVM says: ");
    text_add_printable(&text, complaint, ESCAPE_NEWLINES);
    if ((decoder->finished = reader_finished(payload)))
        queue_message(decoder->warden, MESSAGE_FAILED, NO_NUMBERS, text.data);
    return decoder->finished;
}

static bool on_message(struct decoder *decoder, struct message message)
{
    switch (message.type) {
    case MESSAGE_READY:
        return reader_finished(&message.payload) && on_ready(decoder);
    case MESSAGE_FINISHED:
        return on_finished(decoder, &message.payload);
    case MESSAGE_FAILED:
        return on_failed(decoder, &message.payload);
    case MESSAGE_IDLE:
        return true; /* see read_link.h */
    case MESSAGE_CONNECTED:
    case MESSAGE_DIALLED:
        return decoder->ready && on_connection(decoder, message);
    case MESSAGE_EXEC:
    case MESSAGE_REPOSITORY:
    case MESSAGE_FORESEEN:
    case MESSAGE_OUTCOME:
    case MESSAGE_STOPPED:
    case MESSAGE_WANT_TRUST:
    case MESSAGE_CAUGHT_UP:
    case MESSAGE_RUN_OUTPUT:
    case MESSAGE_RUN_FED:
    case MESSAGE_RUN_ENDED:
    case MESSAGE_FILE_DONE:
    case MESSAGE_WITHDRAW:
    case MESSAGE_FS_ASK:
    case MESSAGE_FS_WITHDRAW:
    case MESSAGE_FS_OUTCOME:
    case MESSAGE_FS_SEEN:
    case MESSAGE_CEILING_HIT:
    case MESSAGE_ALLOCATING:
        if (decoder->ready)
            channel_pass(decoder->broker, message);
        return decoder->ready;
    default:
        return false;
    }
}

static bool on_frame(struct decoder *decoder, struct message frame)
{
    switch (frame.type) {
    case FRAME_PONG:
        return reader_finished(&frame.payload);
    case FRAME_INPUT_USED:
        decoder->input_used = reader_below(&frame.payload, INT64_MAX);
        return reader_finished(&frame.payload);
    case FRAME_OPEN:
    case FRAME_OPEN_SOCKET:
        return on_open(decoder, &frame);
    default:
        return frame.type > FRAME_LAUNCH ? mux_on_frame(decoder->mux, &frame)
                                         : !decoder->finished && on_message(decoder, frame);
    }
}

bool decoder_take(struct decoder *decoder, struct message frame, struct error *err)
{
    return on_frame(decoder, frame) ||
           fail(err, "the microVM sent a malformed frame of type %lld, so it cannot be trusted",
                (long long)frame.type);
}

bool decoder_has_served_sockets(const struct decoder *decoder)
{
    for (int id = FIRST_CONNECTION; id < MAX_STREAMS; id++) {
        if (decoder->is_granted[id] && !mux_has_delivered(decoder->mux, id))
            return false;
    }
    return true;
}
