#include "net-gateway/exchange.h"

#include "common/clock.h"
#include "net-gateway/delivery.h"
#include "net-gateway/mcp/direct.h"
#include "net-gateway/reply.h"
#include "net-gateway/upstream/passage.h"
#include "net-gateway/upstream/reach.h"
#include "net-gateway/upstream/transfer.h"
#include "net-gateway/upstream/trunk.h"

enum {
    MAX_GATHERED_BYTES = 256 << 20, /* by all exchanges together */
    STALL_SECONDS = 60,
};

struct exchange *exchange_new(struct connection *connection)
{
    struct exchange *exchange = allocate(sizeof *exchange);
    exchange->connection = connection;
    connection->gateway->exchange_count++;
    exchange->request = (struct request){.method = "", .target = ""};
    exchange->inspection.asked = net_request_for(connection->dialled, connection->parent);
    return exchange;
}

const char *exchange_scheme(const struct exchange *exchange)
{
    return exchange->is_tunnel ? "" : connection_is_secure(exchange->connection) ? "https" : "http";
}

static void count_gathered(struct exchange *exchange, size_t size)
{
    exchange->connection->gateway->gathered_bytes += size - exchange->gathered;
    exchange->gathered = size;
}

size_t exchange_take_upload(struct exchange *exchange, void *out, size_t room)
{
    if (!exchange_has_room(exchange))
        connection_wake(exchange->connection);
    size_t taken = queue_take(&exchange->upload, out, room);
    exchange->outcome.bytes_sent += taken;
    return taken;
}

void exchange_report(struct exchange *exchange, bool complete, const char *reason)
{
    struct net_outcome *outcome = &exchange->outcome;
    if (!outcome->action)
        return;
    outcome->ok = complete && outcome->status < 400;
    outcome->reason = reason;
    outcome_report(exchange->connection->gateway, outcome);
    outcome->action = 0;
}

void exchange_end(struct exchange *exchange)
{
    exchange->stage = STAGE_OVER;
    connection_wake(exchange->connection);
}

void exchange_complete(struct exchange *exchange)
{
    exchange->stage = STAGE_SIEVING;
}

void exchange_fail(struct exchange *exchange, int status, const char *message)
{
    if (exchange->stage == STAGE_OVER)
        return;
    if (exchange->scrubber)
        message = scrub_string(exchange->scrubber, message, &exchange->arena);
    if (exchange->reply.status || exchange->is_tunnel)
        exchange->reply.broken = true;
    else
        reply_with_failure(exchange, status, message);
    exchange_report(exchange, false, message);
    exchange_end(exchange);
}

bool exchange_carries_mcp(const struct exchange *exchange)
{
    return exchange->direct || exchange->connection->server;
}

static struct carrier *carrier_for(struct exchange *exchange)
{
    const struct request *request = &exchange->request;
    if (exchange->is_tunnel || exchange->is_websocket)
        return passage_new(exchange);
    bool needs_http2 = request_is_grpc(request) ||
                       (request->version == 20 && !connection_is_secure(exchange->connection));
    return needs_http2 ? rider_new(exchange) : transfer_new(exchange);
}

/* A proxy reads plain HTTP, and its error pages may quote what it was sent. */
static struct scrubber *scrubber_for(struct exchange *exchange, struct secret_values secrets)
{
    const struct connection *connection = exchange->connection;
    const char *proxy =
        reach_proxy(&connection->gateway->setup.network, "http", connection->dialled);
    const char *login =
        connection_is_secure(connection) ? NULL : reach_proxy_login(proxy, &exchange->arena);
    if (!login)
        return scrubber_new(secrets);
    cleanup_vec VEC(struct secret_value) all = {0};
    vec_push(&all, (struct secret_value){.value = login, .key_id = "", .session = ""});
    VEC_EACH (secret, &secrets)
        vec_push(&all, *secret);
    return scrubber_new((struct secret_values){all.items, all.count});
}

static void carry(struct exchange *exchange, struct secret_values secrets)
{
    struct request *request = &exchange->request;
    exchange->stage = STAGE_CARRYING;
    if (exchange->scrubber) { /* compression that could not be undone */
        headers_remove(&request->headers, "Sec-WebSocket-Extensions");
        headers_remove(&request->headers, "grpc-accept-encoding");
    }
    struct error err;
    if (exchange->inspection.needs.secrets &&
        !swap_apply(request, &exchange->connection->gateway->setup.network,
                    exchange->inspection.needs, secrets, queue_span(&exchange->upload), time(NULL),
                    exchange->scrubber, &exchange->arena, &err))
        exchange_fail(exchange, 502, err.message);
    else if (!exchange->carrier)
        exchange->carrier = carrier_for(exchange);
}

static void keep_secrets(struct exchange *exchange, struct secret_values secrets)
{
    struct arena *arena = &exchange->arena;
    exchange->secrets.items = arena_new(arena, struct secret_value, secrets.count);
    VEC_EACH (secret, &secrets)
        exchange->secrets.items[exchange->secrets.count++] = (struct secret_value){
            secret->index, secret->current, arena_string(arena, secret->value),
            arena_string(arena, secret->key_id), arena_string(arena, secret->session)};
}

static void admit(struct exchange *exchange)
{
    enum admission admission = direct_admit(exchange->direct);
    if (admission == ADMISSION_GRANTED) {
        carry(exchange, exchange->secrets);
    } else if (admission == ADMISSION_ANSWERED) {
        exchange_report(exchange, false, "its MCP message was not passed on");
        exchange_end(exchange);
    }
}

static void allow(struct exchange *exchange, const struct net_verdict *verdict)
{
    exchange->outcome = (struct net_outcome){verdict->action, OUTCOME_NOT_STARTED};
    exchange->scrubber = exchange->is_tunnel ? NULL : scrubber_for(exchange, verdict->secrets);
    if (exchange->direct) {
        keep_secrets(exchange, verdict->secrets);
        exchange->stage = STAGE_ADMITTING;
    } else {
        carry(exchange, verdict->secrets);
    }
}

static void on_verdict(struct ticket *ticket, const struct net_verdict *verdict)
{
    struct exchange *exchange = CONTAINER_OF(ticket, struct exchange, ticket);
    if (verdict->answer == NET_ALLOWED) {
        allow(exchange, verdict);
        connection_wake(exchange->connection);
    } else {
        reply_with_verdict(exchange, verdict);
        exchange_end(exchange);
    }
}

static void ask(struct exchange *exchange)
{
    if (exchange->patience)
        event_free(take_pointer(&exchange->patience));
    exchange->stage = STAGE_WAITING;
    exchange->ticket.answer = on_verdict;
    ticket_ask(exchange->connection->gateway, &exchange->ticket, &exchange->inspection.asked);
    connection_wake(exchange->connection);
}

static void describe(struct exchange *exchange)
{
    struct net_request *asked = &exchange->inspection.asked;
    asked->scheme = exchange_scheme(exchange);
    asked->server = exchange->connection->server ? exchange->connection->server->name : "";
    asked->method = exchange->request.method;
}

void exchange_reject(struct exchange *exchange, const struct error *err)
{
    struct net_request *asked = &exchange->inspection.asked;
    if (exchange->stage > STAGE_WAITING) {
        exchange_fail(exchange, err->code, err->message);
        return;
    }
    if (*asked->fault)
        return;
    if (exchange->stage == STAGE_NEW && !exchange->is_tunnel)
        inspect_faulty(&exchange->inspection, &exchange->request, &exchange->arena);
    ticket_cancel(exchange->connection->gateway, &exchange->ticket);
    describe(exchange);
    asked->fault = arena_string(&exchange->arena, err->message);
    asked->secrets = 0;
    exchange->refusal_status = err->code;
    ask(exchange);
}

static bool check_server_name(const struct exchange *exchange, struct error *err)
{
    const struct connection *connection = exchange->connection;
    const SSL *tls = connection->stream.tls;
    const char *sent = tls ? SSL_get_servername(tls, TLSEXT_NAMETYPE_host_name) : NULL;
    if (!sent || string_equal(sent, connection->dialled.host))
        return true;
    cleanup_arena struct arena arena = {0};
    const char *name = host_normalise(span_of(sent), &arena);
    return (name && string_equal(name, connection->dialled.host)) ||
           fail_http(err, 403,
                     "its TLS server name is %.255s, but it dialled %s; connect to a host by its "
                     "own name",
                     sent, connection->dialled.host);
}

static bool check_reach(const struct exchange *exchange, struct error *err)
{
    const struct connection *connection = exchange->connection;
    return connection->server ||
           reach_check_host(&connection->gateway->setup.network, connection->dialled, err);
}

static void read_connection_headers(struct exchange *exchange)
{
    struct request *request = &exchange->request;
    struct headers *headers = &request->headers;
    bool has_body = request->framing == FRAMING_CHUNKED || request->length;
    exchange->is_websocket = request->version == 11 && string_equal(request->method, "GET") &&
                             !has_body && headers_have_token(headers, "Upgrade", "websocket") &&
                             headers_have_token(headers, "Connection", "upgrade");
    exchange->wants_trailers = headers_have_token(headers, "TE", "trailers");
    exchange->expects_continue =
        has_body && request->version > 10 && headers_have_token(headers, "Expect", "100-continue");
    headers_remove_hop_by_hop(headers);
    headers_remove(headers, "Expect");
}

void exchange_begin(struct exchange *exchange)
{
    read_connection_headers(exchange);
    describe(exchange);
    exchange->stage = STAGE_GATHERING;
    struct error err;
    if (!inspect_head(&exchange->inspection, &exchange->request,
                      &exchange->connection->gateway->setup, &exchange->arena, &err) ||
        !check_server_name(exchange, &err) || !check_reach(exchange, &err))
        exchange_reject(exchange, &err);
    if (exchange->is_websocket)
        exchange->inspection.mcp = NOT_MCP;
    exchange->inspection.asked.read_only &= !exchange->is_websocket;
}

void exchange_begin_tunnel(struct exchange *exchange)
{
    exchange->is_tunnel = exchange->inspection.asked.mute = true;
    struct error err;
    if (check_reach(exchange, &err))
        ask(exchange);
    else
        exchange_reject(exchange, &err);
}

static void on_stall(int fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct exchange *exchange = argument;
    exchange->impatient = true;
    connection_wake(exchange->connection);
}

void exchange_await_more(struct exchange *exchange, int64_t seen, int milliseconds)
{
    if (exchange->patience && seen == exchange->seen)
        return;
    if (!exchange->patience)
        exchange->patience = evtimer_new(exchange->connection->gateway->base, on_stall, exchange);
    exchange->seen = seen;
    exchange->impatient = false;
    evtimer_add(exchange->patience, &MILLISECONDS(milliseconds));
}

static bool gather(struct exchange *exchange, struct error *err)
{
    struct gateway *gateway = exchange->connection->gateway;
    bool cut = exchange->impatient || queue_size(&exchange->upload) > MAX_SCANNED_BYTES;
    enum body_extent extent = cut ? BODY_CUT : BODY_GROWING;
    if (exchange->upload_ended && queue_size(&exchange->upload) <= MAX_SCANNED_BYTES)
        extent = BODY_WHOLE;
    else if (exchange->impatient && !request_is_grpc(&exchange->request))
        return fail_http(err, 408, "its body stopped coming for %d seconds", STALL_SECONDS);

    bool ready;
    if (!inspect_body(&exchange->inspection, &exchange->request, &exchange->upload.bytes, extent,
                      &gateway->setup, &ready, &exchange->arena, err))
        return false;
    count_gathered(exchange, queue_size(&exchange->upload)); /* which masking may have unpacked */
    if (gateway->gathered_bytes > MAX_GATHERED_BYTES && exchange->gathered > QUEUE_FULL)
        return fail_http(err, 503,
                         "more than %d MiB of bodies are being held for inspection; send fewer "
                         "large requests at once",
                         MAX_GATHERED_BYTES >> 20);
    if (ready && exchange->inspection.mcp == IS_MCP)
        exchange->direct = direct_new(exchange, exchange->inspection.server);
    if (ready)
        ask(exchange);
    else
        exchange_await_more(exchange, exchange->gathered,
                            request_is_grpc(&exchange->request) ? PAUSE_MILLISECONDS
                                                                : STALL_SECONDS * 1000);
    return true;
}

void exchange_advance(struct exchange *exchange)
{
    /* On the turn after the broker was asked, so that the two work at once. */
    if (exchange->stage == STAGE_WAITING && !exchange->carrier && !exchange->refusal_status &&
        !exchange->direct)
        exchange->carrier = carrier_for(exchange);
    struct error err;
    if (exchange->stage == STAGE_GATHERING && !gather(exchange, &err))
        exchange_reject(exchange, &err);
    if (exchange->connection->stream.ended)
        ticket_withdraw(exchange->connection->gateway, &exchange->ticket);
    if (exchange->stage == STAGE_ADMITTING)
        admit(exchange);
    if (exchange->stage == STAGE_CARRYING)
        exchange->carrier->advance(exchange->carrier);
    if ((exchange->stage == STAGE_CARRYING || exchange->stage == STAGE_SIEVING) &&
        !delivery_advance(exchange, &err))
        exchange_fail(exchange, 502, err.message);
    if (exchange->stage >= STAGE_SIEVING || exchange->refusal_status) {
        if (exchange->carrier)
            exchange->carrier->free(exchange->carrier);
        exchange->carrier = NULL;
        queue_clear(&exchange->upload);
    }
    if (exchange->stage != STAGE_GATHERING && queue_size(&exchange->upload) <= QUEUE_FULL)
        count_gathered(exchange, 0);
}

bool exchange_has_room(const struct exchange *exchange)
{
    return exchange->stage == STAGE_GATHERING || queue_size(&exchange->upload) < QUEUE_FULL;
}

bool exchange_has_head(const struct exchange *exchange)
{
    return exchange->reply.status &&
           (exchange->stage == STAGE_OVER || !sieve_is_undecided(&exchange->sieve));
}

bool exchange_wants_body(const struct exchange *exchange)
{
    return exchange->stage == STAGE_GATHERING ||
           (exchange->stage == STAGE_CARRYING && !exchange->reply.status);
}

void exchange_free(struct exchange *exchange)
{
    if (!exchange)
        return;
    direct_free(exchange->direct);
    exchange_report(exchange, false, "the client closed the connection before the end");
    ticket_cancel(exchange->connection->gateway, &exchange->ticket);
    if (exchange->carrier)
        exchange->carrier->free(exchange->carrier);
    if (exchange->patience)
        event_free(exchange->patience);
    count_gathered(exchange, 0);
    exchange->connection->gateway->exchange_count--;
    sieve_close(&exchange->sieve);
    scrubber_free(exchange->scrubber);
    queue_clear(&exchange->upload);
    queue_clear(&exchange->download);
    free(exchange->request.headers.items);
    free(exchange->reply.headers.items);
    free(exchange->reply.trailers.items);
    arena_free(&exchange->arena);
    free(exchange);
}
