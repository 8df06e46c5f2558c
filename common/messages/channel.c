#include "common/messages/channel.h"

#include <sys/param.h>
#include <sys/socket.h>

#include "common/process.h"

enum {
    HEADER_BYTES = 16,
    READ_BYTES = 16 << 10,
};

union one_descriptor {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

struct channel channel_over(int fd)
{
    return (struct channel){.fd = fd};
}

void channel_close(struct channel *channel)
{
    close_fd(&channel->fd);
    VEC_EACH (fd, &channel->received)
        close_fd(fd);
    VEC_EACH (attached, &channel->attached)
        close_fd(&attached->fd);
    free(channel->received.items);
    free(channel->attached.items);
    buffer_free(&channel->incoming);
    buffer_free(&channel->outgoing);
    *channel = channel_over(-1);
}

/* Also gives back the memory that one huge message took. */
static void drop_front(struct buffer *buffer, size_t size)
{
    if (size == buffer->size && buffer->capacity > 4 * READ_BYTES) {
        buffer_free(buffer);
    } else if (size) {
        memmove(buffer->data, buffer->data + size, buffer->size - size);
        buffer_resize(buffer, buffer->size - size);
    }
}

void channel_discard(struct channel *channel)
{
    buffer_resize(&channel->outgoing, 0);
    channel->sent = 0;
}

void channel_begin(struct channel *channel, int64_t type, size_t payload_size)
{
    buffer_put_int(&channel->outgoing, payload_size);
    buffer_put_int(&channel->outgoing, type);
}

void channel_pass(struct channel *channel, struct message message)
{
    channel_begin(channel, message.type, message.payload.rest.size);
    buffer_add(&channel->outgoing, message.payload.rest.data, message.payload.rest.size);
}

void channel_queue(struct channel *channel, int64_t type, const struct buffer *payload)
{
    channel_pass(channel, (struct message){type, {buffer_span(payload)}});
}

/* Each descriptor goes with a byte of its own, so that one which the receiver has no room for does
 * not shift those after it. */
void channel_attach(struct channel *channel, int fd)
{
    size_t offset = channel->outgoing.size, count = channel->attached.count;
    if (count)
        offset = MAX(offset, channel->attached.items[count - 1].offset + 1);
    vec_push(&channel->attached, (struct attached_fd){offset, fd});
}

static ssize_t send_piece(const struct channel *channel, struct iovec piece, int fd,
                          enum channel_wait wait)
{
    if (channel->is_device)
        return TEMP_FAILURE_RETRY(write(channel->fd, piece.iov_base, piece.iov_len));
    struct msghdr header = {.msg_iov = &piece, .msg_iovlen = 1};
    union one_descriptor control = {.bytes = {0}};
    if (fd >= 0) {
        control.header = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(control.bytes + CMSG_LEN(0), &fd, sizeof fd);
        header.msg_control = &control;
        header.msg_controllen = sizeof control;
    }
    int flags = MSG_NOSIGNAL | (wait ? 0 : MSG_DONTWAIT);
    ssize_t sent = TEMP_FAILURE_RETRY(sendmsg(channel->fd, &header, flags));
    if (sent >= 0 || errno != ETOOMANYREFS)
        return sent;
    /* The descriptors that any of the user's programs have in flight count against our limit. */
    allow_many_files();
    return TEMP_FAILURE_RETRY(sendmsg(channel->fd, &header, flags));
}

bool channel_flush(struct channel *channel, enum channel_wait wait, struct error *err)
{
    struct attached_fd *attached = channel->attached.items;
    size_t count = channel->attached.count, next = 0, done = channel->sent;
    ssize_t sent = 0;
    while (done < channel->outgoing.size) {
        bool carries = next < count && attached[next].offset == done;
        size_t end = next + carries < count ? attached[next + carries].offset : SIZE_MAX;
        struct iovec piece = {channel->outgoing.data + done,
                              MIN(end, channel->outgoing.size) - done};
        if ((sent = send_piece(channel, piece, carries ? attached[next].fd : -1, wait)) < 0)
            break;
        if (carries)
            close_fd(&attached[next++].fd);
        done += sent;
    }
    bool healthy = sent >= 0 || errno == EAGAIN || fail_errno(err, "cannot send a message");
    /* Moving a large rest up after each socketful would take quadratic time. */
    size_t dropped = channel->outgoing.size - done > MAX(done, 4 * READ_BYTES) ? 0 : done;
    drop_front(&channel->outgoing, dropped);
    channel->sent = done - dropped;
    for (size_t i = next; i < count; i++)
        attached[i - next] = (struct attached_fd){attached[i].offset - dropped, attached[i].fd};
    channel->attached.count -= next;
    return healthy;
}

static struct reader unread(const struct channel *channel)
{
    struct span all = buffer_span(&channel->incoming);
    return (struct reader){{all.data + channel->consumed, all.size - channel->consumed}};
}

bool channel_fill(struct channel *channel, enum channel_wait wait, struct error *err)
{
    drop_front(&channel->incoming, channel->consumed);
    channel->consumed = 0;
    struct reader frame = unread(channel);
    uint64_t expected = reader_int(&frame);
    if (expected > CHANNEL_MAX_PAYLOAD)
        return fail(err, "a message is larger than the limit of %d bytes", CHANNEL_MAX_PAYLOAD);

    size_t size = MAX(READ_BYTES, MIN(expected, channel->incoming.size));
    struct iovec room = {buffer_reserve(&channel->incoming, size), size};
    union one_descriptor control = {.bytes = {0}};
    struct msghdr header = {.msg_iov = &room,
                            .msg_iovlen = 1,
                            .msg_control = &control,
                            .msg_controllen = CMSG_LEN(sizeof(int))};
    int flags = MSG_CMSG_CLOEXEC | (wait ? 0 : MSG_DONTWAIT);
    ssize_t got = TEMP_FAILURE_RETRY(channel->is_device ? read(channel->fd, room.iov_base, size)
                                                        : recvmsg(channel->fd, &header, flags));
    if (got < 0 && errno == EAGAIN)
        return true;
    if (got == 0)
        errno = EPIPE;
    if (got <= 0)
        return fail_errno(err, "cannot receive a message");

    buffer_resize(&channel->incoming, channel->incoming.size + got);
    if (channel->is_device)
        return true;
    int fd = -1;
    if (CMSG_FIRSTHDR(&header) && control.header.cmsg_type == SCM_RIGHTS &&
        control.header.cmsg_len == CMSG_LEN(sizeof fd))
        memcpy(&fd, control.bytes + CMSG_LEN(0), sizeof fd);
    if (fd >= 0 || header.msg_flags & MSG_CTRUNC)
        vec_push(&channel->received, fd);
    return true;
}

bool channel_next(struct channel *channel, struct message *message)
{
    struct reader frame = unread(channel);
    uint64_t size = reader_int(&frame);
    message->type = reader_int(&frame);
    if (frame.failed || size > frame.rest.size)
        return false;
    message->payload = (struct reader){{frame.rest.data, size}};
    channel->consumed += HEADER_BYTES + size;
    return true;
}

bool channel_await(struct channel *channel, struct message *message, struct error *err)
{
    while (!channel_next(channel, message)) {
        if (!channel_fill(channel, CHANNEL_WAIT, err))
            return false;
    }
    return true;
}

int channel_take_fd(struct channel *channel)
{
    if (channel->received.count == 0)
        return -1;
    int *fds = channel->received.items, oldest = fds[0];
    memmove(fds, fds + 1, --channel->received.count * sizeof *fds);
    return oldest;
}
