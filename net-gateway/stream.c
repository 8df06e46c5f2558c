#include "net-gateway/stream.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <sys/param.h>

static void on_ready(int fd, short what, void *argument)
{
    (void)fd;
    struct stream *stream = argument;
    stream->readable |= (what & EV_READ) != 0;
    stream->writable |= (what & EV_WRITE) != 0;
    stream->wake(stream->context);
}

static void break_off(struct stream *stream)
{
    stream->ended = stream->failed = true;
}

void stream_open(struct stream *stream, struct event_base *base, int fd, void (*wake)(void *),
                 void *context)
{
    *stream = (struct stream){
        .fd = fd, .wake = wake, .context = context, .readable = true, .writable = true};
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    short events = EV_READ | EV_WRITE | EV_ET | EV_PERSIST;
    stream->event = event_new(base, fd, events, on_ready, stream);
    if (fd < 0 || !stream->event || event_add(stream->event, NULL) < 0)
        break_off(stream);
}

void stream_close(struct stream *stream)
{
    if (!stream->wake)
        return;
    if (stream->event)
        event_free(stream->event);
    if (!stream->finished)
        setsockopt(stream->fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0},
                   sizeof(struct linger));
    close_fd(&stream->fd);
    SSL_free(stream->tls);
    struct queue *queues[] = {&stream->in, &stream->out, &stream->sealed_in, &stream->sealed_out};
    for (size_t i = 0; i < COUNT_OF(queues); i++)
        queue_clear(queues[i]);
    *stream = (struct stream){0};
}

/* These return a count, 0 at the end of the stream, or -1 with errno. */
static ssize_t from_curl(CURLcode result, size_t count)
{
    errno = result == CURLE_AGAIN ? EAGAIN : EIO;
    return result == CURLE_OK ? (ssize_t)count : -1;
}

static ssize_t receive_some(struct stream *stream, void *bytes, size_t room)
{
    size_t count = 0;
    if (stream->curl) {
        CURLcode result = curl_easy_recv(stream->curl, bytes, room, &count);
        return from_curl(result, count);
    }
    return recv(stream->fd, bytes, room, MSG_DONTWAIT);
}

static ssize_t send_some(struct stream *stream, struct span bytes)
{
    size_t count = 0;
    if (!stream->curl)
        return send(stream->fd, bytes.data, bytes.size, MSG_DONTWAIT | MSG_NOSIGNAL);
    CURLcode result = curl_easy_send(stream->curl, bytes.data, bytes.size, &count);
    return from_curl(result, count);
}

static size_t receive(struct stream *stream, void *bytes, size_t room)
{
    if (!stream->readable || stream->ended)
        return 0;
    ssize_t got = receive_some(stream, bytes, room);
    if (got < 0 && errno == EAGAIN)
        stream->readable = false;
    else if (got < 0)
        break_off(stream);
    else if (got == 0)
        stream->ended = true;
    return MAX(got, 0);
}

static int read_sealed(BIO *bio, char *bytes, size_t room, size_t *count)
{
    struct stream *stream = BIO_get_data(bio);
    *count = queue_size(&stream->sealed_in) ? queue_take(&stream->sealed_in, bytes, room)
                                            : receive(stream, bytes, room);
    BIO_clear_retry_flags(bio);
    if (*count == 0)
        BIO_set_retry_read(bio); /* even at the end: many clients send no close_notify */
    return *count > 0;
}

static int write_sealed(BIO *bio, const char *bytes, size_t size, size_t *count)
{
    struct stream *stream = BIO_get_data(bio);
    queue_add(&stream->sealed_out, (struct span){bytes, size});
    *count = size;
    return 1;
}

static long control_sealed(BIO *bio, int command, long number, void *pointer)
{
    (void)bio, (void)number, (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

void stream_start_tls(struct stream *stream, SSL *tls)
{
    static BIO_METHOD *method;
    if (!method && (method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "stream"))) {
        BIO_meth_set_read_ex(method, read_sealed);
        BIO_meth_set_write_ex(method, write_sealed);
        BIO_meth_set_ctrl(method, control_sealed);
    }
    stream->tls = tls;
    BIO *bio = method && tls ? BIO_new(method) : NULL;
    if (!bio) {
        break_off(stream);
        return;
    }
    BIO_set_data(bio, stream);
    BIO_set_init(bio, 1);
    SSL_set_bio(tls, bio, bio);
    queue_move(&stream->sealed_in, &stream->in);
}

/* Whether bytes have been received that are not in `in` yet. */
static bool has_unread(const struct stream *stream)
{
    return stream->tls && (queue_size(&stream->sealed_in) || SSL_has_pending(stream->tls));
}

static size_t unseal(struct stream *stream, void *bytes, size_t room)
{
    size_t count = 0;
    if (!stream->readable && !has_unread(stream))
        return 0;
    ERR_clear_error(); /* one left by another connection would be taken for this one's */
    if (SSL_read_ex(stream->tls, bytes, room, &count))
        return count;
    int cause = SSL_get_error(stream->tls, 0);
    stream->ended |= cause != SSL_ERROR_WANT_READ;
    if (cause != SSL_ERROR_WANT_READ && cause != SSL_ERROR_ZERO_RETURN) {
        stream->tls_error = ERR_peek_error();
        stream_flush(stream); /* its alert */
        break_off(stream);
    }
    return 0;
}

bool stream_has_more(const struct stream *stream)
{
    return !stream->ended && (stream->readable || queue_size(&stream->sealed_in));
}

/* It stops only between records, and OpenSSL asks for more only once it has no whole one left. So
 * after a pass with room to spare, nothing lies waiting inside it. */
void stream_read(struct stream *stream)
{
    static char scratch[QUEUE_FULL];
    size_t size = 0, got = 1;
    while (got && sizeof scratch - size >= SSL3_RT_MAX_PLAIN_LENGTH) {
        got = (stream->tls ? unseal : receive)(stream, scratch + size, sizeof scratch - size);
        size += got;
        /* That is probably all, and making sure can wait until it has been acted on. */
        if (got < SSL3_RT_MAX_PLAIN_LENGTH && !stream->curl && !has_unread(stream))
            break;
    }
    stream->readable |= got > 0;
    queue_add(&stream->in, (struct span){scratch, size});
}

static void send_queue(struct stream *stream, struct queue *queue)
{
    while (queue_size(queue) && stream->writable && !stream->failed) {
        ssize_t sent = send_some(stream, queue_span(queue));
        if (sent >= 0) {
            queue_drop(queue, sent);
        } else if (errno == EAGAIN) {
            stream->writable = false;
        } else {
            stream->failed = stream->readable = true;
            shutdown(stream->fd, SHUT_RD); /* so that it ends even if the peer has seen nothing */
        }
    }
}

static void seal(struct stream *stream)
{
    struct span plain = queue_span(&stream->out);
    size_t count;
    if (plain.size) {
        buffer_reserve(&stream->sealed_out.bytes, plain.size + plain.size / 256 + 64);
        if (!SSL_write_ex(stream->tls, plain.data, plain.size, &count))
            break_off(stream);
        queue_clear(&stream->out);
    }
    if (stream->finishing && !(SSL_get_shutdown(stream->tls) & SSL_SENT_SHUTDOWN))
        SSL_shutdown(stream->tls);
}

void stream_flush(struct stream *stream)
{
    if (stream->failed || stream->finished)
        return;
    if (stream->tls && !stream->tls_error)
        seal(stream);
    send_queue(stream, stream->tls ? &stream->sealed_out : &stream->out);
    if (stream->finishing && !stream->failed && stream_backlog(stream) == 0) {
        shutdown(stream->fd, SHUT_WR);
        stream->finished = true;
    }
}
