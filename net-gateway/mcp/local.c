#include "net-gateway/mcp/local.h"

#include <sys/param.h>
#include <sys/socket.h>

#include "common/clock.h"
#include "common/text/text.h"
#include "net-gateway/mcp/known_secrets.h"

enum {
    MAX_COMPLAINT_BYTES = 64 << 10,
    LAST_WORDS_BYTES = 1024,
    SOCKET_BYTES = 1 << 20,
    /* More than the client can bring about: the rest is Weir's answers to a server's flood. */
    MAX_UNREAD_BYTES = 3 * MAX_MESSAGE_BYTES,
    /* For a server to exit by itself, once its input has ended and it owes no answer. */
    EXIT_MICROSECONDS = 2 * MICROSECONDS_PER_SECOND,
};

struct local {
    struct backend backend;
    struct proxy *proxy;
    struct stream messages;
    struct stream errors;
    struct lines message_lines;
    struct lines error_lines;
    struct buffer last_words; /* the end of its stderr, scrubbed */
    int64_t unneeded_since;
};

static struct local *local_of(const struct backend *backend)
{
    return CONTAINER_OF(backend, struct local, backend);
}

static void send_message(struct backend *backend, way_id way, struct span message)
{
    (void)way;
    struct buffer *out = &local_of(backend)->messages.out.bytes;
    buffer_reserve(out, message.size + 1);
    buffer_add(out, message.data, message.size);
    buffer_add_char(out, '\n');
}

static bool is_full(const struct backend *backend)
{
    const struct stream *messages = &local_of(backend)->messages;
    return stream_is_full(messages) && !messages->failed;
}

static void read_into(struct local *local, struct stream *stream, struct lines *lines)
{
    stream_read(stream);
    queue_move(&lines->waiting, &stream->in);
    if (stream_has_more(stream))
        connection_wake(local->proxy->connection);
}

static void keep_last_words(struct local *local, struct span line)
{
    struct buffer *words = &local->last_words;
    known_secrets_scrub(local->proxy->connection->gateway, line, words);
    buffer_add_char(words, '\n');
    if (words->size < 2 * LAST_WORDS_BYTES)
        return;
    memcpy(words->data, words->data + words->size - LAST_WORDS_BYTES, LAST_WORDS_BYTES);
    buffer_resize(words, LAST_WORDS_BYTES);
}

/* It is always read, so that a flood cannot stop the server. */
static void pass_errors(struct local *local)
{
    read_into(local, &local->errors, &local->error_lines);
    for (struct line line; lines_next(&local->error_lines, local->errors.ended, &line);) {
        /* A secret could lie across the cut. */
        struct span text =
            line.start.size ? SPAN("weir: a line of over 64 KiB was left out") : line.text;
        proxy_remark(local->proxy, text);
        keep_last_words(local, text);
    }
}

static void pass_messages(struct local *local)
{
    struct conversation *conversation = local->proxy->mediator.conversation;
    if (proxy_is_full(local->proxy) || stream_backlog(&local->messages) > MAX_UNREAD_BYTES ||
        conversation_held_bytes(conversation) > 2 * MAX_MESSAGE_BYTES)
        return;
    read_into(local, &local->messages, &local->message_lines);
    for (struct line line; lines_next(&local->message_lines, local->messages.ended, &line);) {
        if (line.start.size)
            conversation_too_long(conversation, 1, false, line.start, line.text);
        else
            conversation_from_server(conversation, 1, line.text);
    }
}

static void report_end(struct local *local)
{
    struct proxy *proxy = local->proxy;
    bool expected =
        proxy->client_done && !conversation_is_awaiting(proxy->mediator.conversation, 0);
    cleanup_buffer struct buffer why = {0};
    buffer_printf(&why, "the server has ended%s",
                  local->last_words.size ? ". It last said:\n" : "");
    text_add_printable(&why, buffer_span(&local->last_words), KEEP_NEWLINES);
    proxy_end(proxy, expected ? EXIT_SUCCESS : EXIT_FAILURE, why.data);
}

static void advance(struct backend *backend)
{
    struct local *local = local_of(backend);
    struct proxy *proxy = local->proxy;
    struct conversation *conversation = proxy->mediator.conversation;
    pass_errors(local);
    pass_messages(local);
    local->messages.finishing = proxy->client_done;
    stream_flush(&local->messages);
    if (local->messages.failed)
        queue_clear(&local->messages.out);
    if (local->messages.failed && !local->messages.finished) { /* or it might wait for more */
        shutdown(local->messages.fd, SHUT_WR);
        local->messages.finished = true;
    }

    if (local->messages.ended && local->errors.ended && !conversation_is_holding(conversation, 0)) {
        report_end(local);
    } else if (proxy->client_done && !conversation_is_awaiting(conversation, 0)) {
        int64_t now = clock_microseconds(CLOCK_MONOTONIC);
        local->unneeded_since = local->unneeded_since ? local->unneeded_since : now;
        if (now - local->unneeded_since >= EXIT_MICROSECONDS)
            proxy_end(proxy, EXIT_SUCCESS, "the client has ended");
    }
}

static void release(struct backend *backend)
{
    struct local *local = local_of(backend);
    stream_close(&local->messages);
    stream_close(&local->errors);
    lines_free(&local->message_lines);
    lines_free(&local->error_lines);
    buffer_free(&local->last_words);
    free(local);
}

/* Returns the other end, or -1. */
static int open_pair(struct stream *stream, struct connection *connection)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;
    for (size_t i = 0; i < COUNT_OF(ends); i++)
        setsockopt(ends[i], SOL_SOCKET, SO_SNDBUF, &(int){SOCKET_BYTES}, sizeof(int));
    stream_open(stream, connection->gateway->base, ends[0], connection_wake, connection);
    return ends[1];
}

struct backend *local_new(struct proxy *proxy)
{
    struct local *local = allocate(sizeof *local);
    *local = (struct local){{send_message, advance, is_full, release},
                            proxy,
                            .message_lines.limit = MAX_MESSAGE_BYTES,
                            .error_lines.limit = MAX_COMPLAINT_BYTES};
    cleanup_fd int messages = open_pair(&local->messages, proxy->connection);
    cleanup_fd int errors = open_pair(&local->errors, proxy->connection);
    if (messages < 0 || errors < 0) {
        release(&local->backend);
        return NULL;
    }
    channel_attach(&proxy->connection->gateway->broker, take_fd(&messages));
    channel_attach(&proxy->connection->gateway->broker, take_fd(&errors));
    return &local->backend;
}
