#include "net-gateway/reply.h"

#include <jansson.h>
#include <strings.h>

#include "common/text/text.h"
#include "net-gateway/http/syntax.h"

#define OWN_HEADER "X-Weir"

static bool answers_head(const struct exchange *exchange)
{
    return string_equal(exchange->request.method, "HEAD");
}

static void add_header(struct exchange *exchange, const char *name, const char *value)
{
    vec_push(&exchange->reply.headers, (struct header){name, value});
}

static void add_number(struct exchange *exchange, const char *name, int64_t number)
{
    add_header(exchange, name, arena_printf(&exchange->arena, "%lld", (long long)number));
}

/* A gRPC client shows these two, and never a body. */
static void explain_in_grpc(struct exchange *exchange, int status, const char *text)
{
    enum {
        PERMISSION_DENIED = 7,
        RESOURCE_EXHAUSTED = 8,
        UNAVAILABLE = 14,
    };
    cleanup_buffer struct buffer encoded = {0};
    percent_encode(&encoded, span_of(text), "`:/,");
    add_header(exchange, "Content-Type", "application/grpc");
    add_number(exchange, "grpc-status",
               status >= 502   ? UNAVAILABLE
               : status == 429 ? RESOURCE_EXHAUSTED
                               : PERMISSION_DENIED);
    add_header(exchange, "grpc-message", arena_span(&exchange->arena, buffer_span(&encoded)));
}

static bool speaks_json(const struct headers *headers)
{
    VEC_EACH (header, headers) {
        if (header_is(header, "npm-command") ||
            ((header_is(header, "Accept") || header_is(header, "Content-Type")) &&
             strstr(header->value, "json")))
            return true;
    }
    return false;
}

/* Package managers and API clients show the `error` of a JSON body, and no other. */
static void explain_in_body(struct exchange *exchange, const char *text)
{
    json_auto_t *json = !exchange->connection->server && speaks_json(&exchange->request.headers)
                            ? json_pack("{ss}", "error", text)
                            : NULL;
    cleanup_free char *encoded = json ? json_dumps(json, 0) : NULL;
    struct span body = span_of(encoded ? encoded : text);
    add_header(exchange, "Content-Type",
               encoded ? "application/json" : "text/plain; charset=utf-8");
    add_header(exchange, "X-Content-Type-Options", "nosniff");
    if (answers_head(exchange))
        return;
    exchange->reply.has_body = true;
    exchange->reply.length = body.size;
    queue_add(&exchange->download, body);
}

static void reply_locally(struct exchange *exchange, int status, int64_t action, const char *text)
{
    exchange->reply.status = status;
    exchange->reply.phrase = http_status_phrase(status);
    exchange->reply.is_own = true;
    if (exchange->is_tunnel) {
        exchange->reply.broken = true;
        return;
    }
    add_header(exchange, OWN_HEADER, status == 502 || status == 504 ? "error" : "refused");
    if (action)
        add_number(exchange, OWN_HEADER "-Action", action);
    add_header(exchange, "Cache-Control", "no-store");
    if (request_is_grpc(&exchange->request))
        explain_in_grpc(exchange, status, text);
    else
        explain_in_body(exchange, text);
}

void reply_with_verdict(struct exchange *exchange, const struct net_verdict *verdict)
{
    enum {
        /* pip and `curl --retry` sleep for whatever they are told. An hourly budget's wait is an
         * hour and a moment. */
        LONGEST_RETRY_SECONDS = 3601
    };
    int status = verdict->retry_after && verdict->retry_after <= LONGEST_RETRY_SECONDS ? 429 : 403;
    if (exchange->refusal_status)
        status = exchange->refusal_status;
    else if (verdict->answer == NET_FAILED)
        status = 502;
    reply_locally(exchange, status, verdict->action, verdict->message);
    if (status == 429)
        add_number(exchange, "Retry-After", verdict->retry_after);
}

void reply_with_failure(struct exchange *exchange, int status, const char *message)
{
    cleanup_buffer struct buffer text = {0};
    buffer_printf(&text, "weir: %s %s: ",
                  status < 500 ? "refused a request to" : "cannot get a response from",
                  endpoint_text(exchange->connection->dialled, 0, &exchange->arena));
    text_add_printable(&text, span_of(message), ESCAPE_NEWLINES);
    buffer_add_char(&text, '\n');
    reply_locally(exchange, status, exchange->outcome.action, text.data);
}

void reply_with_json(struct exchange *exchange, int status)
{
    exchange->reply = (struct reply){.status = status,
                                     .phrase = http_status_phrase(status),
                                     .has_body = true,
                                     .length = queue_size(&exchange->download),
                                     .is_own = true};
    add_header(exchange, OWN_HEADER, "answered");
    add_header(exchange, "Content-Type", "application/json");
}

/* These describe the bytes that were compressed, which the client does not get. */
static bool describes_coded_body(const struct header *header)
{
    static const char *const starts[] = {"content-encoding", "content-md5",     "content-digest",
                                         "digest",           "x-amz-checksum-", "x-amz-crc32",
                                         "x-goog-hash"};
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        if (starts_in_any_case(header->name, starts[i]))
            return true;
    }
    return false;
}

static void pass_on(struct exchange *exchange, struct headers *to, struct header header)
{
    if (starts_in_any_case(header.name, OWN_HEADER))
        return;
    if (exchange->scrubber) {
        header.name = scrub_string(exchange->scrubber, header.name, &exchange->arena);
        header.value = scrub_string(exchange->scrubber, header.value, &exchange->arena);
    }
    vec_push(to, header);
}

/* A coding that the client did not ask for belongs to a stored file. A part of that cannot be
 * unpacked, so it is searched as it is. */
static bool open_sieve(struct exchange *exchange, const struct reply *reply,
                       const struct headers *headers, struct error *err)
{
    const char *coding = headers_get(headers, "Content-Encoding");
    const char *asked = headers_get(&exchange->request.headers, "Accept-Encoding");
    bool is_stored = !exchange_carries_mcp(exchange) && coding && reply->length != UNKNOWN_LENGTH &&
                     !(asked && strcasestr(asked, coding));
    struct sieve *sieve = &exchange->sieve;
    if (!sieve_open(sieve, exchange->scrubber,
                    is_stored && reply->status == 206 ? &(struct headers){0} : headers, err))
        return false;
    sieve->keeps_coding = is_stored && sieve->decoder;
    return true;
}

void reply_drop_coding(struct exchange *exchange)
{
    struct headers *headers = &exchange->reply.headers;
    size_t kept = 0;
    VEC_EACH (header, headers) {
        if (!describes_coded_body(header))
            headers->items[kept++] = *header;
    }
    headers->count = kept;
    exchange->reply.length = UNKNOWN_LENGTH;
}

bool reply_with_response(struct exchange *exchange, struct response *response, const char *phrase,
                         struct error *err)
{
    cleanup_vec struct headers headers = response->headers;
    response->headers = (struct headers){0};
    int status = response->status;
    exchange->outcome.outcome = OUTCOME_EXITED;
    exchange->outcome.status = status;
    struct reply reply = {
        .status = status,
        .phrase = exchange->scrubber ? scrub_string(exchange->scrubber, phrase, &exchange->arena)
                                     : phrase,
        .has_body = !answers_head(exchange) && status >= 200 && status != 204 && status != 304,
    };
    if (reply.has_body && !http_response_length(&headers, &reply.length, err))
        return fail_within(err, "its response is malformed");

    if ((exchange->scrubber || exchange_carries_mcp(exchange)) && reply.has_body &&
        !open_sieve(exchange, &reply, &headers, err))
        return false;
    headers_remove_hop_by_hop(&headers);
    VEC_EACH (header, &headers) {
        if (!(reply.has_body && header_is(header, "Content-Length")))
            pass_on(exchange, &reply.headers, *header);
    }
    exchange->reply = reply;
    connection_wake(exchange->connection);
    return true;
}

void reply_add_body(struct exchange *exchange, struct span bytes)
{
    exchange->outcome.bytes_received += bytes.size;
    queue_add(exchange->sieve.is_open ? &exchange->sieve.waiting : &exchange->download, bytes);
    connection_wake(exchange->connection);
}

size_t reply_backlog(const struct exchange *exchange)
{
    return queue_size(&exchange->download) + queue_size(&exchange->sieve.waiting);
}

void reply_add_trailer(struct exchange *exchange, struct header trailer)
{
    pass_on(exchange, &exchange->reply.trailers, trailer);
}
