#include "common/channel.h"

#include <sys/param.h>
#include <sys/socket.h>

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
    return (struct channel){.fd = fd, .received_fd = -1};
}

void channel_close(struct channel *channel)
{
    close_fd(&channel->fd);
    close_fd(&channel->received_fd);
    buffer_free(&channel->incoming);
    buffer_free(&channel->outgoing);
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

void channel_queue(struct channel *channel, int64_t type, const struct buffer *payload)
{
    buffer_put_int(&channel->outgoing, payload->size);
    buffer_put_int(&channel->outgoing, type);
    buffer_add(&channel->outgoing, payload->data, payload->size);
}

bool channel_flush(struct channel *channel, enum channel_wait wait, int fd, struct error *err)
{
    int flags = MSG_NOSIGNAL | (wait ? 0 : MSG_DONTWAIT);
    size_t done = 0;
    while (done < channel->outgoing.size) {
        struct iovec rest = {channel->outgoing.data + done, channel->outgoing.size - done};
        struct msghdr header = {.msg_iov = &rest, .msg_iovlen = 1};
        union one_descriptor control = {.bytes = {0}};
        if (fd >= 0 && done == 0) {
            control.header = (struct cmsghdr){
                .cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
            memcpy(control.bytes + CMSG_LEN(0), &fd, sizeof fd);
            header.msg_control = &control;
            header.msg_controllen = sizeof control;
        }
        ssize_t sent = TEMP_FAILURE_RETRY(sendmsg(channel->fd, &header, flags));
        if (sent < 0 && errno == EAGAIN)
            break;
        if (sent < 0)
            return fail_errno(err, "cannot send a message");
        done += sent;
    }
    drop_front(&channel->outgoing, done);
    return true;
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
    union one_descriptor control;
    struct msghdr header = {.msg_iov = &room,
                            .msg_iovlen = 1,
                            .msg_control = &control,
                            .msg_controllen = CMSG_LEN(sizeof(int))};
    int flags = MSG_CMSG_CLOEXEC | (wait ? 0 : MSG_DONTWAIT);
    ssize_t got = TEMP_FAILURE_RETRY(recvmsg(channel->fd, &header, flags));
    if (got < 0 && errno == EAGAIN)
        return true;
    if (got == 0)
        errno = EPIPE;
    if (got <= 0)
        return fail_errno(err, "cannot receive a message");

    buffer_resize(&channel->incoming, channel->incoming.size + got);
    if (CMSG_FIRSTHDR(&header) && control.header.cmsg_type == SCM_RIGHTS) {
        close_fd(&channel->received_fd);
        memcpy(&channel->received_fd, control.bytes + CMSG_LEN(0), sizeof(int));
    }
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
