#include "vm/link/mux.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/param.h>

#include "common/queue.h"

enum {
    CHUNK_BYTES = 32000, /* with its header, one write to a virtio port */
    EVENTS_AT_ONCE = 64,
};

struct mux_stream {
    int id;
    int fd; /* -1 once this side has sent FRAME_CLOSE */
    bool broken;
    bool peer_closed;

    bool sending;
    bool readable;
    size_t credit;
    bool is_waiting;
    TAILQ_ENTRY(mux_stream) turn;

    bool receiving; /* the other side has more */
    bool writing;   /* the descriptor is still open to it */
    struct queue received;
    size_t uncredited; /* of what has arrived, including `received` */
};

bool mux_init(struct mux *mux, struct channel *link, struct error *err)
{
    *mux = (struct mux){link, epoll_create1(EPOLL_CLOEXEC)};
    TAILQ_INIT(&mux->waiting);
    return mux->events >= 0 || fail_errno(err, "cannot watch the streams");
}

static void forget(struct mux *mux, struct mux_stream *stream)
{
    mux->streams[stream->id] = NULL;
    close_fd(&stream->fd);
    queue_clear(&stream->received);
    free(stream);
}

void mux_free(struct mux *mux)
{
    for (int id = 0; id < MAX_STREAMS; id++) {
        if (mux->streams[id])
            forget(mux, mux->streams[id]);
    }
    close_fd(&mux->events);
}

int mux_unused_stream(const struct mux *mux)
{
    for (int id = FIRST_CONNECTION; id < MAX_STREAMS; id++) {
        if (!mux->streams[id])
            return id;
    }
    return -1;
}

/* A client must be able to tell a response that was cut short from one that is whole. */
static void close_stream(struct mux *mux, struct mux_stream *stream)
{
    if (stream->broken)
        setsockopt(stream->fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0},
                   sizeof(struct linger));
    epoll_ctl(mux->events, EPOLL_CTL_DEL, stream->fd, NULL);
    close_fd(&stream->fd);
    queue_message(mux->link, FRAME_CLOSE, NUMBERS(stream->id, stream->broken), NULL);
}

/* After any change to a stream, which this may free. */
static void settle(struct mux *mux, struct mux_stream *stream)
{
    bool waits = stream->sending && stream->readable && stream->credit;
    if (waits && !stream->is_waiting)
        TAILQ_INSERT_TAIL(&mux->waiting, stream, turn);
    else if (!waits && stream->is_waiting)
        TAILQ_REMOVE(&mux->waiting, stream, turn);
    stream->is_waiting = waits;

    if (stream->fd >= 0 && !stream->sending && !stream->writing)
        close_stream(mux, stream);
    if (stream->fd < 0 && stream->peer_closed)
        forget(mux, stream);
}

bool mux_add(struct mux *mux, int id, int fd, enum flow flow)
{
    struct mux_stream *stream = mux->streams[id] = allocate(sizeof *stream);
    *stream =
        (struct mux_stream){id, fd, .credit = STREAM_WINDOW, .receiving = flow & FLOW_RECEIVE};
    struct epoll_event event = {EPOLLIN | EPOLLOUT | EPOLLET, {.u32 = id}};
    if (fcntl(fd, F_SETFL, O_NONBLOCK) == 0 &&
        epoll_ctl(mux->events, EPOLL_CTL_ADD, fd, &event) == 0) {
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        stream->sending = flow & FLOW_SEND;
        stream->writing = stream->receiving;
        return true;
    }
    int code = errno;
    stream->broken = true;
    close_stream(mux, stream);
    errno = code;
    return false;
}

bool mux_has_delivered(const struct mux *mux, int id)
{
    return !mux->streams[id] || !mux->streams[id]->writing;
}

/* What the descriptor still has to give is sent first, as a server's early answer must be. */
static void stop_writing(struct mux_stream *stream)
{
    stream->broken = true;
    stream->writing = false;
    queue_clear(&stream->received);
}

static void deliver(struct mux *mux, struct mux_stream *stream)
{
    while (stream->writing && queue_size(&stream->received)) {
        struct span bytes = queue_span(&stream->received);
        ssize_t written = write(stream->fd, bytes.data, bytes.size);
        if (written < 0 && errno == EAGAIN)
            break;
        if (written < 0) {
            if (errno != EPIPE && (stream->id == STDOUT_FILENO || stream->id == STDERR_FILENO))
                mux->output_failure = errno;
            stop_writing(stream);
        } else {
            queue_drop(&stream->received, written);
            mux->input_written += stream->id == STDIN_FILENO ? written : 0;
        }
    }
    size_t passed = stream->uncredited - queue_size(&stream->received);
    if (stream->writing && stream->receiving && passed >= STREAM_WINDOW / 2) {
        queue_message(mux->link, FRAME_CREDIT, NUMBERS(stream->id, passed), NULL);
        stream->uncredited -= passed;
    }
    if (stream->writing && !stream->receiving && !queue_size(&stream->received)) {
        stream->writing = false;
        if (stream->sending)
            shutdown(stream->fd, SHUT_WR);
    }
}

static bool on_data(struct mux *mux, struct mux_stream *stream, struct reader *payload)
{
    struct span bytes = payload->rest;
    if (!stream->receiving || bytes.size > STREAM_WINDOW - stream->uncredited)
        return false;
    payload->rest.size = 0;
    stream->uncredited += bytes.size;
    if (stream->writing)
        queue_add(&stream->received, bytes);
    mux->unacknowledged += bytes.size;
    if (mux->unacknowledged >= LINK_WINDOW / 2) {
        queue_message(mux->link, FRAME_ACK, NUMBERS(mux->unacknowledged), NULL);
        mux->unacknowledged = 0;
    }
    return true;
}

static bool on_stream_frame(struct mux *mux, struct mux_stream *stream, struct message *frame)
{
    switch (frame->type) {
    case FRAME_DATA:
        return on_data(mux, stream, &frame->payload);
    case FRAME_END:
        stream->receiving = false;
        return true;
    case FRAME_CLOSE:
        stream->broken |= reader_below(&frame->payload, 2);
        stream->peer_closed = true;
        stream->receiving = stream->sending = false;
        return true;
    case FRAME_CREDIT:
        stream->credit += reader_below(&frame->payload, STREAM_WINDOW - stream->credit + 1);
        return true;
    default:
        return false;
    }
}

bool mux_on_frame(struct mux *mux, struct message *frame)
{
    struct reader *payload = &frame->payload;
    if (frame->type == FRAME_ACK) {
        mux->in_flight -= reader_below(payload, mux->in_flight + 1);
        return reader_finished(payload);
    }
    struct mux_stream *stream = mux->streams[reader_below(payload, MAX_STREAMS)];
    if (payload->failed || !stream || stream->peer_closed || !on_stream_frame(mux, stream, frame))
        return false;
    deliver(mux, stream);
    settle(mux, stream);
    return reader_finished(payload);
}

void mux_collect(struct mux *mux)
{
    struct epoll_event events[EVENTS_AT_ONCE];
    int count = epoll_wait(mux->events, events, COUNT_OF(events), 0);
    for (int i = 0; i < count; i++) {
        struct mux_stream *stream = mux->streams[events[i].data.u32];
        stream->readable |= (events[i].events & ~EPOLLOUT) != 0;
        if (stream->writing && events[i].events & EPOLLERR)
            stop_writing(stream);
        deliver(mux, stream);
        settle(mux, stream);
    }
}

void mux_prod(struct mux *mux, int id)
{
    if (mux->streams[id]) {
        mux->streams[id]->readable = true;
        settle(mux, mux->streams[id]);
    }
}

static void send_chunk(struct mux *mux, struct mux_stream *stream)
{
    char bytes[CHUNK_BYTES];
    size_t room = MIN(sizeof bytes, MIN(stream->credit, LINK_WINDOW - mux->in_flight));
    ssize_t size = read(stream->fd, bytes, room);
    if (size > 0) {
        channel_begin(mux->link, FRAME_DATA, sizeof(int64_t) + size);
        buffer_put_int(&mux->link->outgoing, stream->id);
        buffer_add(&mux->link->outgoing, bytes, size);
        stream->credit -= size;
        mux->in_flight += size;
    } else if (size < 0 && errno == EAGAIN) {
        stream->readable = false;
    } else {
        stream->sending = false;
        if (size < 0 && errno != EIO) /* which is how a terminal ends */
            stop_writing(stream);
        else if (!stream->broken)
            queue_message(mux->link, FRAME_END, NUMBERS(stream->id), NULL);
    }
}

void mux_send(struct mux *mux)
{
    for (struct mux_stream *stream;
         mux->in_flight < LINK_WINDOW && (stream = TAILQ_FIRST(&mux->waiting));) {
        TAILQ_REMOVE(&mux->waiting, stream, turn);
        stream->is_waiting = false;
        send_chunk(mux, stream);
        settle(mux, stream);
    }
}
