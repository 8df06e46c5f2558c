#include "net-gateway/upstream/transfer.h"

#include "net-gateway/heap.h"
#include "net-gateway/http/syntax.h"
#include "net-gateway/reply.h"
#include "net-gateway/upstream/dial.h"

enum {
    THRIFTY_READ_BYTES = 2048
};

struct transfer {
    struct carrier carrier;
    struct exchange *exchange;
    struct dial dial;
    struct curl_slist *lines;
    bool prepared;
    bool sent;
    int paused;               /* CURLPAUSE_ bits */
    struct response response; /* while its head comes */
    const char *phrase;       /* NULL before its first line */
    size_t head_bytes;
    const char *fault; /* why a callback stopped it */
};

static size_t stop(struct transfer *transfer, const char *why)
{
    transfer->fault = arena_string(&transfer->exchange->arena, why);
    return CURL_WRITEFUNC_ERROR;
}

/* When a reused connection turns out to be dead, libcurl sends the request again on another. The
 * server may have acted on the first, and only one was allowed. */
static int before_sending(void *context, char *peer, char *own, int peer_port, int own_port)
{
    (void)peer, (void)own, (void)peer_port, (void)own_port;
    struct transfer *transfer = context;
    struct exchange *exchange = transfer->exchange;
    if (transfer->sent && !exchange->inspection.asked.read_only) {
        stop(transfer, "it closed the connection without a response");
        return CURL_PREREQFUNC_ABORT;
    }
    transfer->sent = true;
    exchange->outcome.outcome = OUTCOME_UNKNOWN;
    return CURL_PREREQFUNC_OK;
}

static size_t give_body(char *out, size_t size, size_t count, void *context)
{
    struct transfer *transfer = context;
    struct exchange *exchange = transfer->exchange;
    size_t taken = exchange_take_upload(exchange, out, size * count);
    if (taken || exchange->upload_ended)
        return taken;
    transfer->paused |= CURLPAUSE_SEND;
    return CURL_READFUNC_PAUSE;
}

/* The client will take this for the end, though libcurl may not have seen the stream's yet. */
static void report_if_whole(struct exchange *exchange)
{
    const struct reply *reply = &exchange->reply;
    if ((!reply->has_body || exchange->outcome.bytes_received == reply->length) &&
        exchange->upload_ended && queue_size(&exchange->upload) == 0)
        exchange_report(exchange, true, "");
}

static void take_status_line(struct transfer *transfer, struct span line)
{
    long status = 0;
    curl_easy_getinfo(transfer->dial.easy, CURLINFO_RESPONSE_CODE, &status);
    transfer->response.status = status;
    transfer->response.headers.count = 0;
    transfer->phrase = http1_reason_phrase(line, status, &transfer->exchange->arena);
}

static bool end_head(struct transfer *transfer, struct error *err)
{
    struct exchange *exchange = transfer->exchange;
    int status = transfer->response.status;
    if (status == 101 || status < 100 || status > 999)
        return fail(err, "it answered with the status %d, which was not asked for", status);
    if (status < 200) {
        transfer->phrase = NULL; /* the real head follows */
        return true;
    }
    if (!reply_with_response(exchange, &transfer->response, transfer->phrase, err))
        return false;
    dial_shed_buffers(&transfer->dial);
    report_if_whole(exchange);
    return true;
}

static void unfold(struct headers *headers, struct span line, struct arena *arena)
{
    struct header *last = &headers->items[headers->count - 1], joined;
    struct error ignored;
    const char *whole = arena_printf(arena, "%s: %s%.*s", last->name, last->value, SPAN_ARG(line));
    if (http1_parse_header(span_of(whole), &joined, arena, &ignored))
        *last = joined;
}

/* libcurl has framed the response, and the client's head is written afresh, so a line that is no
 * header can be dropped. */
static size_t take_header(char *data, size_t size, size_t count, void *context)
{
    struct transfer *transfer = context;
    struct exchange *exchange = transfer->exchange;
    struct headers *headers = &transfer->response.headers;
    struct span line = {data, size * count};
    bool is_empty = span_is(line, "\r\n") || span_is(line, "\n");
    bool is_folded = headers->count && line.size && (*data == ' ' || *data == '\t');
    transfer->head_bytes += line.size;
    if (is_folded)
        transfer->head_bytes += strlen(headers->items[headers->count - 1].value);
    if (transfer->head_bytes > MAX_HEAD_BYTES)
        return stop(transfer, arena_printf(&exchange->arena, "its headers exceed %d KiB",
                                           MAX_HEAD_BYTES >> 10));
    struct header header;
    struct error err;
    if (exchange->reply.status) {
        if (!is_empty && http1_parse_header(line, &header, &exchange->arena, &err))
            reply_add_trailer(exchange, header);
    } else if (!transfer->phrase) {
        take_status_line(transfer, line);
    } else if (is_empty) {
        return end_head(transfer, &err) ? line.size : stop(transfer, err.message);
    } else if (is_folded) {
        unfold(headers, line, &exchange->arena);
    } else if (http1_parse_header(line, &header, &exchange->arena, &err)) {
        vec_push(headers, header);
    }
    return line.size;
}

static size_t take_body(char *data, size_t size, size_t count, void *context)
{
    struct transfer *transfer = context;
    struct exchange *exchange = transfer->exchange;
    const struct reply *reply = &exchange->reply;
    struct span bytes = {data, size * count};
    if (reply_backlog(exchange) >= 2 * QUEUE_FULL) {
        transfer->paused |= CURLPAUSE_RECV;
        return CURL_WRITEFUNC_PAUSE;
    }
    if (!reply->has_body ||
        (reply->length != UNKNOWN_LENGTH &&
         exchange->outcome.bytes_received + (int64_t)bytes.size > reply->length))
        return stop(transfer, "it sent more than its response's headers announce");
    reply_add_body(exchange, bytes);
    report_if_whole(exchange);
    transfer->dial.pool->all->more_waiting =
        bytes.size >= THRIFTY_READ_BYTES && reply_backlog(exchange) < QUEUE_FULL;
    return bytes.size;
}

/* Puts it first, since appending would walk the whole list. */
static bool add_line(struct transfer *transfer, const char *line)
{
    struct curl_slist *first = curl_slist_append(NULL, line);
    if (!first)
        return false;
    first->next = transfer->lines;
    transfer->lines = first;
    return true;
}

static bool add_header(struct transfer *transfer, const char *name, const char *value)
{
    cleanup_buffer struct buffer line = {0};
    buffer_add_string(&line, name);
    buffer_add_string(&line, *value ? ": " : ";");
    buffer_add_string(&line, value);
    return add_line(transfer, line.data);
}

/* In reverse. A line with no value keeps libcurl from adding that header itself. */
static bool list_headers(struct transfer *transfer)
{
    const struct exchange *exchange = transfer->exchange;
    const struct request *request = &exchange->request;
    const struct headers *headers = &request->headers;
    bool listed = add_line(transfer, "Expect:") && add_line(transfer, "Accept:") &&
                  (!exchange->wants_trailers || request->version != 20 ||
                   add_header(transfer, "TE", "trailers"));
    for (size_t i = headers->count; listed && i-- > 0;)
        listed = add_header(transfer, headers->items[i].name, headers->items[i].value);
    return listed && add_header(transfer, "Host", request->authority);
}

/* Plain HTTP goes to an HTTP proxy as a whole URL. That names the host that was judged. */
static const char *target_to_send(const struct transfer *transfer)
{
    const struct dial *dial = &transfer->dial;
    struct exchange *exchange = transfer->exchange;
    const struct request *request = &exchange->request;
    if (!*dial->proxy || starts_with(dial->proxy, "socks") ||
        connection_is_secure(exchange->connection))
        return request->target;
    return arena_printf(&exchange->arena, "http://%s%s",
                        endpoint_text(exchange->connection->dialled, 80, &exchange->arena),
                        *request->target == '/' ? request->target : "");
}

/* All that no secret can change. */
static bool set_form(struct transfer *transfer)
{
    struct dial *dial = &transfer->dial;
    const struct request *request = &transfer->exchange->request;
    curl_off_t length = request->framing == FRAMING_CHUNKED ? -1 : request->length;
    bool is_head = string_equal(request->method, "HEAD");
    /* libcurl keeps this buffer for as long as the response lasts. */
    long upload_buffer = length >= 0 && length < QUEUE_FULL ? CURL_MAX_WRITE_SIZE : QUEUE_FULL / 2;
    long version = request->version == 20 ? CURL_HTTP_VERSION_2TLS : CURL_HTTP_VERSION_1_1;
    return SET(HTTP_VERSION, version) && SET(CUSTOMREQUEST, request->method) &&
           (is_head ? SET(NOBODY, 1L)
                    : request->framing == FRAMING_NONE ||
                          (SET(UPLOAD, 1L) && SET(INFILESIZE_LARGE, length))) &&
           SET(UPLOAD_BUFFERSIZE, upload_buffer) && SET(HTTP_CONTENT_DECODING, 0L) &&
           SET(PREREQFUNCTION, before_sending) && SET(PREREQDATA, transfer) &&
           SET(READFUNCTION, give_body) && SET(READDATA, transfer) &&
           SET(HEADERFUNCTION, take_header) && SET(HEADERDATA, transfer) &&
           SET(WRITEFUNCTION, take_body) && SET(WRITEDATA, transfer);
}

static bool set_head(struct transfer *transfer)
{
    struct dial *dial = &transfer->dial;
    return list_headers(transfer) && SET(HTTPHEADER, transfer->lines) &&
           SET(REQUEST_TARGET, target_to_send(transfer));
}

static void resume(struct transfer *transfer)
{
    struct dial *dial = &transfer->dial;
    const struct exchange *exchange = transfer->exchange;
    int paused = transfer->paused;
    if (queue_size(&exchange->upload) || exchange->upload_ended)
        transfer->paused &= ~CURLPAUSE_SEND;
    if (reply_backlog(exchange) < QUEUE_FULL)
        transfer->paused &= ~CURLPAUSE_RECV;
    if (transfer->paused != paused &&
        (dial->result = curl_easy_pause(dial->easy, transfer->paused)))
        dial->finished = true;
}

/* libcurl holds a line of the head whole. Before 8.6 it takes one past its limit for a want of
 * memory, and since then it has a code that older headers lack. */
static bool has_long_header(const struct transfer *transfer)
{
    enum {
        TOO_LARGE = 100
    };
    int result = transfer->dial.result;
    return transfer->phrase && !transfer->exchange->reply.status &&
           (result == CURLE_OUT_OF_MEMORY || result == TOO_LARGE);
}

static void advance(struct carrier *carrier)
{
    struct transfer *transfer = CONTAINER_OF(carrier, struct transfer, carrier);
    struct dial *dial = &transfer->dial;
    struct exchange *exchange = transfer->exchange;
    const struct reply *reply = &exchange->reply;
    if (!transfer->prepared || (!transfer->lines && !set_head(transfer))) {
        exchange_fail(exchange, 502, "libcurl cannot make such a request");
        return;
    }
    dial_advance(dial);
    if (!dial->finished)
        resume(transfer);
    if (!dial->finished)
        return;
    if (transfer->fault)
        exchange_fail(exchange, 502, transfer->fault);
    else if (has_long_header(transfer))
        exchange_fail(exchange, 502, "one of its headers exceeds 100 KiB");
    else if (dial->result != CURLE_OK)
        dial_explain(dial, exchange);
    else if (!reply->status ||
             (reply->has_body && exchange->outcome.bytes_received < reply->length))
        exchange_fail(exchange, 502, "it closed the connection before the end of its response");
    else
        exchange_complete(exchange);
}

static void release(struct carrier *carrier)
{
    struct transfer *transfer = CONTAINER_OF(carrier, struct transfer, carrier);
    dial_free(&transfer->dial);
    curl_slist_free_all(transfer->lines);
    free(transfer->response.headers.items);
    free(transfer);
}

struct carrier *transfer_new(struct exchange *exchange)
{
    struct transfer *transfer = allocate(sizeof *transfer);
    transfer->carrier = (struct carrier){advance, release};
    transfer->exchange = exchange;
    enum pool_kind kind = exchange->request.version == 20 ? POOL_HTTP2 : POOL_HTTP1;
    if (!connection_is_secure(exchange->connection))
        kind = POOL_PLAIN;
    transfer->prepared =
        dial_prepare(&transfer->dial, destination_of(exchange), kind) && set_form(transfer);
    /* OpenSSL has each record in a buffer of its own, so small reads cost no more system calls. */
    if (transfer->prepared && kind == POOL_HTTP1 && heap_is_thrifty())
        curl_easy_setopt(transfer->dial.easy, CURLOPT_BUFFERSIZE, (long)THRIFTY_READ_BYTES);
    return &transfer->carrier;
}
