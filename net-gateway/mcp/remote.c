#include "net-gateway/mcp/remote.h"

#include <sys/param.h>

#include "common/clock.h"
#include "common/text/text.h"
#include "net-gateway/exchange.h"
#include "net-gateway/mcp/events.h"
#include "net-gateway/mcp/known_secrets.h"
#include "net-gateway/mcp/streamable.h"

#define INITIALIZED "{\"jsonrpc\":\"2.0\",\"method\":\"notifications/initialized\"}"
#define VERSION_CHARACTERS "0123456789-ADFRTv" /* it goes into a header */

enum {
    MOST_AT_ONCE = 256, /* of requests, and again of responses */
    MOST_ATTEMPTS = 5,  /* in a row that bring nothing */
    USUAL_RETRY_MILLISECONDS = 1000,
    /* For a stream to end by itself, which keeps its connection, once it is no longer needed. */
    LINGER_MILLISECONDS = 2000,
    /* For the stream to listen to, since a server drops what it would have sent there sooner. */
    OPENING_MILLISECONDS = 250,
    QUOTED_BYTES = 600,
};

enum errand_kind {
    ERRAND_NEW,       /* its message has not been looked at */
    ERRAND_HANDSHAKE, /* nothing later starts until it has been answered */
    ERRAND_NOTICE,    /* nor until this has been accepted */
    ERRAND_REQUEST,
    ERRAND_RESPONSE, /* waits for nothing */
    ERRAND_LISTEN,
    ERRAND_FAREWELL,
};

/* One message to send, or one stream to hear, over as many requests as that takes. */
struct errand {
    TAILQ_ENTRY(errand) link;
    enum errand_kind kind;
    way_id way; /* 0 for one of the gateway's own, whose answer is dropped */
    struct arena arena;
    struct span message; /* empty for a GET or DELETE */
    struct message_facts facts;
    struct exchange *exchange;
    int session;  /* which one it was sent in */
    bool renewed; /* it has been sent again, in a new session */
    struct events events;
    int attempts;
    int64_t due; /* milliseconds: when it is to start, or once it has, to be given up; or 0 */
    bool done;
};

struct remote {
    struct backend backend;
    struct proxy *proxy;
    TAILQ_HEAD(errands, errand) errands; /* in the order of their messages */
    size_t count;
    size_t bytes;
    size_t responses; /* the errands that are of that kind */
    struct event *timer;

    struct buffer handshake; /* the client's `initialize` */
    struct buffer session_id;
    struct buffer version;
    int session;
    int64_t listening_due; /* milliseconds: until when requests wait for that stream */
    bool leaving;
};

static struct remote *remote_of(const struct backend *backend)
{
    return CONTAINER_OF(backend, struct remote, backend);
}

static struct conversation *conversation_of(const struct remote *remote)
{
    return remote->proxy->mediator.conversation;
}

static void set_text(struct buffer *buffer, struct span text)
{
    buffer_resize(buffer, 0);
    buffer_add(buffer, text.data, text.size);
}

/* Before `next`, or with NULL, last. */
static void add_errand(struct remote *remote, enum errand_kind kind, way_id way,
                       struct span message, struct errand *next)
{
    struct errand *errand = allocate(sizeof *errand);
    *errand = (struct errand){.kind = kind, .way = way};
    errand->message = (struct span){arena_span(&errand->arena, message), message.size};
    errand->facts = (struct message_facts){.method = "", .id = "", .version = ""};
    if (next)
        TAILQ_INSERT_BEFORE(next, errand, link);
    else
        TAILQ_INSERT_TAIL(&remote->errands, errand, link);
    remote->count++;
    remote->bytes += message.size;
    connection_wake(remote->proxy->connection);
}

static void free_errand(struct remote *remote, struct errand *errand)
{
    TAILQ_REMOVE(&remote->errands, errand, link);
    remote->count--;
    remote->responses -= errand->kind == ERRAND_RESPONSE;
    remote->bytes -= errand->message.size;
    exchange_free(errand->exchange);
    events_free(&errand->events);
    arena_free(&errand->arena);
    free(errand);
}

static void send_message(struct backend *backend, way_id way, struct span message)
{
    add_errand(remote_of(backend), ERRAND_NEW, way, message, NULL);
}

static bool is_full(const struct backend *backend)
{
    const struct remote *remote = remote_of(backend);
    return remote->count > 4 * MOST_AT_ONCE || remote->bytes > 2 * MAX_MESSAGE_BYTES;
}

/* In the stateless era, a request is cancelled by closing its stream. */
static bool cancel_by_closing(struct remote *remote, const char *id)
{
    struct errand *errand;
    TAILQ_FOREACH (errand, &remote->errands, link) {
        if (errand->kind == ERRAND_REQUEST && *errand->facts.version &&
            string_equal(errand->facts.id, id))
            errand->done = true;
    }
    return remote->handshake.size == 0;
}

static void classify(struct remote *remote, struct errand *errand)
{
    const struct message_facts *facts = &errand->facts;
    errand->facts = conversation_facts(conversation_of(remote), errand->message, &errand->arena);
    if (string_equal(facts->method, "initialize")) {
        errand->kind = ERRAND_HANDSHAKE;
        if (errand->way)
            set_text(&remote->handshake, errand->message);
    } else if (facts->is_request) {
        errand->kind = ERRAND_REQUEST;
    } else {
        errand->kind = *facts->method ? ERRAND_NOTICE : ERRAND_RESPONSE;
        remote->responses += errand->kind == ERRAND_RESPONSE;
        errand->done = string_equal(facts->method, "notifications/cancelled") &&
                       cancel_by_closing(remote, facts->id);
    }
}

static void add_headers(struct exchange *exchange, struct string_list pairs)
{
    for (size_t i = 0; i + 1 < pairs.count; i += 2)
        headers_set(&exchange->request.headers, pairs.items[i], pairs.items[i + 1]);
}

static void set_header(struct exchange *exchange, const char *name, const char *value)
{
    if (*value)
        headers_set(&exchange->request.headers, name, arena_string(&exchange->arena, value));
}

static void start(struct remote *remote, struct errand *errand)
{
    const struct mcp_server *server = remote->proxy->server;
    bool posts = errand->message.size && !errand->events.last_id.size;
    bool is_stateless = *errand->facts.version;
    struct exchange *exchange = errand->exchange = exchange_new(remote->proxy->connection);
    exchange->request = (struct request){
        .method = posts                             ? "POST"
                  : errand->kind == ERRAND_FAREWELL ? "DELETE"
                                                    : "GET",
        .target = server->target,
        .framing = posts ? FRAMING_LENGTH : FRAMING_NONE,
        .length = posts ? errand->message.size : 0,
        .version = 11,
    };
    set_header(exchange, "User-Agent", "weir");
    set_header(exchange, "Accept", posts ? "application/json, " EVENT_STREAM : EVENT_STREAM);
    set_header(exchange, "Content-Type", posts ? "application/json" : "");
    set_header(exchange, "Last-Event-ID", buffer_string(&errand->events.last_id));
    if (is_stateless) {
        set_header(exchange, VERSION_HEADER, errand->facts.version);
        add_headers(exchange, errand->facts.mirrored);
    } else if (errand->kind != ERRAND_HANDSHAKE || !posts) {
        set_header(exchange, VERSION_HEADER, buffer_string(&remote->version));
        set_header(exchange, SESSION_HEADER, buffer_string(&remote->session_id));
    }
    add_headers(exchange, server->headers);
    if (posts)
        queue_add(&exchange->upload, errand->message);
    exchange->upload_ended = true;
    errand->session = remote->session;
    errand->due = errand->kind == ERRAND_FAREWELL ? steady_milliseconds() + LINGER_MILLISECONDS : 0;
    exchange_begin(exchange);
}

static void take_message(struct remote *remote, struct errand *errand, struct span message)
{
    if (errand->kind == ERRAND_HANDSHAKE) {
        const char *version = conversation_facts(NULL, message, &errand->arena).version;
        if (*version && !version[strspn(version, VERSION_CHARACTERS)])
            set_text(&remote->version, span_of(version));
        errand->done |= *version && !errand->way;
    }
    if (errand->way || errand->kind == ERRAND_LISTEN)
        conversation_from_server(conversation_of(remote), errand->way ? errand->way : INT64_MAX,
                                 message);
}

/* What came its way waits for the broker. */
static bool is_held(const struct remote *remote, const struct errand *errand)
{
    return errand->way && conversation_is_holding(conversation_of(remote), errand->way);
}

static bool is_awaited(const struct remote *remote, const struct errand *errand)
{
    return errand->way && errand->facts.is_request &&
           conversation_is_awaiting(conversation_of(remote), errand->way) &&
           !is_held(remote, errand);
}

static void give_up(struct remote *remote, struct errand *errand, enum outcome outcome,
                    const char *why)
{
    errand->done = true;
    if (is_awaited(remote, errand))
        conversation_abandon(conversation_of(remote), errand->way, outcome, why);
    else if (errand->kind == ERRAND_NOTICE || errand->kind == ERRAND_RESPONSE)
        proxy_remark(remote->proxy, span_of(arena_printf(&errand->arena, "weir: %s", why)));
}

static void try_again(struct errand *errand, int64_t milliseconds)
{
    exchange_free(take_pointer(&errand->exchange));
    events_restart(&errand->events);
    errand->due = steady_milliseconds() + milliseconds;
}

/* The server has forgotten the session, and so has not acted on the message. The client on stdio
 * cannot be asked for a new handshake, so its first is made again. The old id stays until that
 * succeeds, so that if it fails, the next request leads here again. */
static void renew_session(struct remote *remote, struct errand *errand)
{
    if (errand->session == remote->session) {
        remote->session++;
        struct errand *first = TAILQ_FIRST(&remote->errands);
        add_errand(remote, ERRAND_NEW, 0, buffer_span(&remote->handshake), first);
        add_errand(remote, ERRAND_NEW, 0, SPAN(INITIALIZED), first);
    }
    errand->renewed = true;
    try_again(errand, 0);
}

static void on_failure(struct remote *remote, struct errand *errand)
{
    const struct exchange *exchange = errand->exchange;
    int status = exchange->reply.status;
    if (status == 404 && errand->kind == ERRAND_REQUEST && !errand->renewed &&
        !errand->events.last_id.size && headers_get(&exchange->request.headers, SESSION_HEADER)) {
        renew_session(remote, errand);
        return;
    }
    struct span body = queue_span(&errand->events.waiting);
    if (conversation_facts(NULL, body, &errand->arena).is_json_rpc)
        take_message(remote, errand, body);

    /* Cutting it first could leave the start of a secret. */
    cleanup_buffer struct buffer why = {0}, scrubbed = {0};
    known_secrets_scrub(remote->proxy->connection->gateway, body, &scrubbed);
    body = buffer_span(&scrubbed);
    if (exchange->reply.is_own)
        span_skip(&body, "weir: "); /* it is put before the whole reason */
    else
        buffer_printf(&why, "the server answered with HTTP status %d%s", status,
                      body.size ? ": " : "");
    text_add_printable(&why, (struct span){body.data, MIN(body.size, QUOTED_BYTES)}, KEEP_NEWLINES);
    if (!exchange->reply.is_own && (status == 401 || status == 403))
        buffer_add_string(&why,
                          "\nThe operator can give it a credential with `headers` in weir.json");
    bool reached = exchange->outcome.outcome != OUTCOME_NOT_STARTED;
    give_up(remote, errand,
            errand->events.last_id.size || (reached && status >= 500) ? OUTCOME_UNKNOWN
                                                                      : OUTCOME_NOT_STARTED,
            buffer_string(&why));
}

static void on_end(struct remote *remote, struct errand *errand)
{
    const struct reply *reply = &errand->exchange->reply;
    bool succeeded = reply->status < 300, streamed = succeeded && is_event_stream(&reply->headers);
    if (succeeded && !streamed && !reply->broken && queue_size(&errand->events.waiting))
        take_message(remote, errand, queue_span(&errand->events.waiting));
    if (succeeded && string_equal(errand->facts.method, "notifications/initialized")) {
        add_errand(remote, ERRAND_LISTEN, 0, SPAN(""), TAILQ_NEXT(errand, link));
        remote->listening_due = steady_milliseconds() + OPENING_MILLISECONDS;
    }

    bool resumes =
        errand->events.last_id.size && !*errand->facts.version && is_awaited(remote, errand);
    bool goes_on = resumes || (errand->kind == ERRAND_LISTEN && errand->session == remote->session);
    int64_t wait = errand->events.retry ? errand->events.retry : USUAL_RETRY_MILLISECONDS;
    if (goes_on && (streamed || reply->status >= 500) && ++errand->attempts <= MOST_ATTEMPTS)
        try_again(errand, wait << (errand->attempts - 1));
    else if (!succeeded)
        on_failure(remote, errand);
    else if (errand->facts.is_request)
        give_up(remote, errand, OUTCOME_UNKNOWN, ENDED_UNANSWERED);
    else
        errand->done = true;
}

/* Returns false past the limit of size. */
static bool take_body(struct remote *remote, struct errand *errand)
{
    struct exchange *exchange = errand->exchange;
    struct events *events = &errand->events;
    if (queue_size(&exchange->download))
        connection_wake(exchange->connection);
    queue_move(&events->waiting, &exchange->download);
    if (exchange->reply.status >= 300 || !is_event_stream(&exchange->reply.headers))
        return queue_size(&events->waiting) <= MAX_MESSAGE_BYTES;
    enum event_result result;
    while ((result = events_next(events, MAX_MESSAGE_BYTES)) == EVENT_WHOLE) {
        errand->attempts = 0;
        if (events->data.size)
            take_message(remote, errand, buffer_span(&events->data));
    }
    return result != EVENT_TOO_LONG;
}

static void run(struct remote *remote, struct errand *errand)
{
    struct exchange *exchange = errand->exchange;
    exchange_advance(exchange);
    /* A server that asks faster than it takes the responses has to wait. */
    bool floods = errand->kind != ERRAND_RESPONSE && remote->responses > MOST_AT_ONCE;
    if (!exchange->reply.status || proxy_is_full(remote->proxy) || floods)
        return;
    const char *session_id = headers_get(&exchange->reply.headers, SESSION_HEADER);
    if (errand->kind == ERRAND_HANDSHAKE && exchange->reply.status < 300 &&
        string_equal(exchange->request.method, "POST"))
        set_text(&remote->session_id, span_of(session_id ? session_id : ""));
    if (!take_body(remote, errand))
        give_up(remote, errand, OUTCOME_UNKNOWN, ANSWER_TOO_LARGE);
    else if (exchange->stage == STAGE_OVER && !is_held(remote, errand))
        on_end(remote, errand);
}

static bool is_unneeded(const struct remote *remote, const struct errand *errand)
{
    return errand->way && errand->facts.is_request &&
           !conversation_is_awaiting(conversation_of(remote), errand->way);
}

static bool is_opening(const struct remote *remote, const struct errand *errand, int64_t time)
{
    return errand->kind == ERRAND_LISTEN && time < remote->listening_due && errand->exchange &&
           !errand->exchange->reply.status;
}

static bool holds_up_the_rest(const struct remote *remote, const struct errand *errand)
{
    return errand->kind == ERRAND_NOTICE ||
           (errand->kind == ERRAND_HANDSHAKE && !is_unneeded(remote, errand));
}

/* One that was cancelled or timed out while it waited is not sent after all. */
static void start_if_needed(struct remote *remote, struct errand *errand)
{
    errand->done = is_unneeded(remote, errand);
    if (!errand->done)
        start(remote, errand);
    else if (!errand->events.last_id.size)
        conversation_abandon(conversation_of(remote), errand->way, OUTCOME_NOT_STARTED,
                             "it was cancelled before it was sent");
}

/* The conversation times only its own requests. */
static bool needs_deadline(const struct errand *errand)
{
    return errand->kind == ERRAND_NOTICE || errand->kind == ERRAND_RESPONSE ||
           (errand->kind == ERRAND_HANDSHAKE && !errand->way);
}

static bool is_undecided(const struct errand *errand)
{
    return errand->exchange && errand->exchange->stage <= STAGE_WAITING;
}

static bool awaits_verdict(const struct backend *backend)
{
    const struct errand *errand;
    TAILQ_FOREACH (errand, &CONTAINER_OF(backend, const struct remote, backend)->errands, link) {
        if (is_undecided(errand))
            return true;
    }
    return false;
}

/* Returns when the next is due, or 0. */
static int64_t run_errands(struct remote *remote)
{
    int64_t time = steady_milliseconds(), soonest = 0;
    bool blocked = false;
    int session = remote->session;
    size_t requests = 0, responses = 0;
    struct errand *errand;
    TAILQ_FOREACH (errand, &remote->errands, link) {
        if (errand->kind == ERRAND_NEW)
            classify(remote, errand);
        bool is_response = errand->kind == ERRAND_RESPONSE;
        size_t *running = is_response ? &responses : &requests;
        bool may_start =
            (is_response || !blocked) && (errand->kind == ERRAND_NOTICE || *running < MOST_AT_ONCE);
        if (!errand->exchange && !errand->done && may_start && errand->due <= time)
            start_if_needed(remote, errand);
        if (errand->exchange && !errand->done)
            run(remote, errand);
        if (errand->exchange && !errand->due && needs_deadline(errand) && !is_undecided(errand))
            errand->due = time + 1000 * remote->proxy->server->timeout;
        if (errand->exchange && !errand->due && is_unneeded(remote, errand))
            errand->due = time + LINGER_MILLISECONDS;
        errand->done |= errand->exchange && errand->due && errand->due <= time;
        if (errand->done)
            continue;
        blocked |= holds_up_the_rest(remote, errand) || session != remote->session;
        if (is_opening(remote, errand, time)) {
            blocked = true;
            soonest = soonest ? MIN(soonest, remote->listening_due) : remote->listening_due;
        }
        *running += errand->exchange && errand->kind != ERRAND_LISTEN;
        if (errand->due > time)
            soonest = soonest ? MIN(soonest, errand->due) : errand->due;
        else if (errand->due && may_start)
            connection_wake(remote->proxy->connection);
    }
    return soonest;
}

static bool is_endless(const struct errand *errand)
{
    return errand->kind == ERRAND_LISTEN ||
           string_equal(errand->facts.method, "subscriptions/listen");
}

/* Returns whether any is left that has something to deliver. */
static bool sweep(struct remote *remote)
{
    bool busy = false;
    struct errand *next = TAILQ_FIRST(&remote->errands);
    for (struct errand *errand; (errand = next);) {
        next = TAILQ_NEXT(errand, link);
        if (errand->done || (remote->leaving && errand->kind == ERRAND_LISTEN)) {
            free_errand(remote, errand);
            connection_wake(remote->proxy->connection);
        } else {
            busy |= !is_endless(errand);
        }
    }
    return busy;
}

static void advance(struct backend *backend)
{
    struct remote *remote = remote_of(backend);
    struct proxy *proxy = remote->proxy;
    int64_t due = run_errands(remote);
    if (due)
        evtimer_add(remote->timer, &MILLISECONDS(MAX(due - steady_milliseconds(), 0) + 1));
    if (sweep(remote) || !proxy->client_done)
        return;
    if (!remote->leaving && remote->session_id.size)
        add_errand(remote, ERRAND_FAREWELL, 0, SPAN(""), NULL);
    else
        proxy_end(proxy, EXIT_SUCCESS, "the client has ended");
    remote->leaving = true;
}

static void release(struct backend *backend)
{
    struct remote *remote = remote_of(backend);
    struct errand *errand;
    TAILQ_FOREACH (errand, &remote->errands, link)
        errand->done = true;
    sweep(remote);
    event_free(remote->timer);
    buffer_free(&remote->handshake);
    buffer_free(&remote->session_id);
    buffer_free(&remote->version);
    free(remote);
}

static void on_due(int fd, short what, void *connection)
{
    (void)fd, (void)what;
    connection_wake(connection);
}

struct backend *remote_new(struct proxy *proxy)
{
    struct connection *connection = proxy->connection;
    struct remote *remote = allocate(sizeof *remote);
    *remote = (struct remote){{send_message, advance, is_full, release, awaits_verdict}, proxy};
    TAILQ_INIT(&remote->errands);
    remote->timer = evtimer_new(connection->gateway->base, on_due, connection);
    connection_act_for(connection, proxy->server);
    return &remote->backend;
}
