#include "net-gateway/mcp/direct.h"

#include "common/clock.h"
#include "mcp-proxy/json/scan.h"
#include "mcp-proxy/sanitize/sanitize.h"
#include "net-gateway/http/coding.h"
#include "net-gateway/mcp/events.h"
#include "net-gateway/mcp/known_secrets.h"
#include "net-gateway/mcp/mediator.h"
#include "net-gateway/mcp/streamable.h"
#include "net-gateway/reply.h"

enum {
    UNCONFIGURED_TIMEOUT_SECONDS = 3600
};

/* The requests of one MCP session, or all of a server's that have none. */
struct dialogue {
    TAILQ_ENTRY(dialogue) link;
    struct mediator mediator;
    struct arena arena;
    const char *key;
    struct event *timer;
    TAILQ_HEAD(, direct) members;
    struct direct *listener; /* in a session, the stream that last brought a message */
    way_id last_way;
};

struct direct {
    TAILQ_ENTRY(direct) link;
    struct exchange *exchange;
    const struct mcp_server *server;
    struct dialogue *dialogue; /* NULL until its request has been allowed as HTTP */
    way_id way;
    bool is_batch;
    struct buffer outgoing; /* messages for the server, and for the client, with commas between */
    struct buffer answer;
    size_t answers;
    bool streaming; /* so that those for the client go straight into its events */
    bool has_fields;
    bool fed;
    bool held; /* when it last looked, so a verdict wakes it */
    struct events events;
};

static struct dialogue *dialogue_of(void *mediator)
{
    return CONTAINER_OF(mediator, struct dialogue, mediator);
}

static struct conversation *conversation_of(const struct direct *direct)
{
    return direct->dialogue->mediator.conversation;
}

static struct direct *member_of(const struct dialogue *dialogue, way_id way)
{
    struct direct *direct = TAILQ_FIRST(&dialogue->members);
    while (direct && direct->way != way)
        direct = TAILQ_NEXT(direct, link);
    return direct;
}

static void add_item(struct buffer *list, struct span message)
{
    buffer_add_string(list, list->size ? "," : "");
    buffer_add(list, message.data, message.size);
}

static void to_server(void *mediator, way_id way, struct span message)
{
    struct direct *direct = member_of(dialogue_of(mediator), way);
    if (direct && direct->exchange->stage == STAGE_ADMITTING)
        add_item(&direct->outgoing, message);
}

/* The id of an event goes out only once its message has, or has been dropped. */
static void add_event(struct direct *direct, struct span message)
{
    struct buffer *out = &direct->exchange->download.bytes;
    if (message.size)
        buffer_add_string(out, "event: message\n");
    if (direct->has_fields)
        buffer_add(out, direct->events.fields.data, direct->events.fields.size);
    if (message.size || direct->events.fields.size) {
        buffer_add_string(out, "data: ");
        buffer_add(out, message.data, message.size);
    } else {
        buffer_add_char(out, ':'); /* it still keeps the stream alive */
    }
    buffer_add_string(out, "\n\n");
    direct->has_fields = false;
}

/* An answer whose request's own stream has gone comes on one that resumes it. */
static void to_client(void *mediator, way_id way, struct span message)
{
    struct dialogue *dialogue = dialogue_of(mediator);
    struct direct *direct = member_of(dialogue, way);
    if (!direct && !(direct = dialogue->listener))
        return;
    if (direct->streaming) {
        add_event(direct, message);
    } else {
        add_item(&direct->answer, message);
        direct->answers++;
    }
    connection_wake(direct->exchange->connection);
}

static void ignore_remark(void *mediator, struct span text)
{
    (void)mediator, (void)text;
}

static void wake_members(struct mediator *mediator)
{
    struct direct *direct;
    TAILQ_FOREACH (direct, &dialogue_of(mediator)->members, link) {
        if (direct->held)
            connection_wake(direct->exchange->connection);
    }
}

static void on_tick(int fd, short what, void *argument)
{
    (void)fd, (void)what;
    struct dialogue *dialogue = argument;
    mediator_tick(&dialogue->mediator);
    if (!TAILQ_EMPTY(&dialogue->members) || !conversation_is_idle(dialogue->mediator.conversation))
        return;
    TAILQ_REMOVE(&dialogue->mediator.gateway->dialogues, dialogue, link);
    mediator_close(&dialogue->mediator);
    event_free(dialogue->timer);
    arena_free(&dialogue->arena);
    free(dialogue);
}

static struct dialogue *dialogue_for(const struct direct *direct)
{
    struct exchange *exchange = direct->exchange;
    struct gateway *gateway = exchange->connection->gateway;
    struct endpoint to = exchange->connection->dialled;
    const char *session = headers_get(&exchange->request.headers, SESSION_HEADER);
    const char *name = direct->server ? direct->server->name : to.host;
    if (!direct->server && server_named(&gateway->setup.network, name))
        name = arena_printf(&exchange->arena, "%s:%d", to.host, to.port); /* a mere namesake */
    const char *key = arena_printf(&exchange->arena, "%s %s %d %s", name, to.host, to.port,
                                   session ? session : "");
    struct dialogue *dialogue;
    TAILQ_FOREACH (dialogue, &gateway->dialogues, link) {
        if (string_equal(dialogue->key, key))
            return dialogue;
    }
    dialogue = allocate(sizeof *dialogue);
    dialogue->mediator =
        (struct mediator){gateway, to_server, to_client, ignore_remark, wake_members};
    dialogue->key = arena_string(&dialogue->arena, key);
    TAILQ_INIT(&dialogue->members);
    TAILQ_INSERT_HEAD(&gateway->dialogues, dialogue, link);
    dialogue->timer = event_new(gateway->base, -1, EV_PERSIST, on_tick, dialogue);
    event_add(dialogue->timer, &MILLISECONDS(1000));
    mediator_open(&dialogue->mediator, (struct conversation_settings){
                                           .server = arena_string(&dialogue->arena, name),
                                           .timeout = direct->server ? direct->server->timeout
                                                                     : UNCONFIGURED_TIMEOUT_SECONDS,
                                           .only_listens = true,
                                           .ids_by_way = !session || !*session,
                                       });
    return dialogue;
}

struct direct *direct_new(struct exchange *exchange, const struct mcp_server *server)
{
    struct direct *direct = allocate(sizeof *direct);
    *direct = (struct direct){.exchange = exchange, .server = server};
    return direct;
}

bool direct_is_held(struct direct *direct)
{
    return direct->held = conversation_is_holding(conversation_of(direct), direct->way);
}

static struct string_list header_pairs(const struct headers *headers, struct arena *arena)
{
    struct string_list pairs = {arena_new(arena, const char *, 2 * headers->count), 0};
    VEC_EACH (header, headers) {
        pairs.items[pairs.count++] = header->name;
        pairs.items[pairs.count++] = header->value;
    }
    return pairs;
}

/* It is sent on as UTF-8 JSON with no coding, whatever it came as, since that is what is judged. */
static void submit(struct direct *direct)
{
    struct exchange *exchange = direct->exchange;
    struct headers *headers = &exchange->request.headers;
    cleanup_buffer struct buffer plain = {0};
    struct span body = queue_span(&exchange->upload);
    enum decoded decoded = coding_undo(headers, body, MAX_SCANNED_BYTES, &plain);
    if (decoded != DECODED_AS_IS)
        body = decoded == DECODED_WHOLE ? buffer_span(&plain) : SPAN("?");
    headers_remove(headers, "Content-Encoding");
    const char *type = headers_get(headers, "Content-Type");
    if (!type || strchr(type, ';') || headers_count(headers, "Content-Type") > 1)
        headers_set(headers, "Content-Type", "application/json");

    struct span trimmed = json_trim(body);
    direct->is_batch = span_skip(&trimmed, "[");
    struct conversation *conversation = conversation_of(direct);
    const char *mismatch = conversation_mismatch(
        conversation, body, header_pairs(headers, &exchange->arena), &exchange->arena);
    conversation_from_client(conversation, direct->way, exchange->connection->parent, body,
                             mismatch);
    queue_clear(&exchange->upload);
}

static void take_answer(struct direct *direct, struct queue *out)
{
    bool is_list = direct->answers > 1;
    queue_add(out, is_list ? SPAN("[") : SPAN(""));
    queue_add(out, buffer_span(&direct->answer));
    queue_add(out, is_list ? SPAN("]") : SPAN(""));
    buffer_free(&direct->answer);
    direct->answers = 0;
}

/* A client of the old transport reads answers only from another stream, but does show an error. */
static void answer_locally(struct direct *direct)
{
    struct exchange *exchange = direct->exchange;
    bool is_old = strcasestr(exchange->inspection.target.query, "session");
    take_answer(direct, &exchange->download);
    reply_with_json(exchange, !queue_size(&exchange->download) ? 202 : is_old ? 403 : 200);
}

enum admission direct_admit(struct direct *direct)
{
    struct exchange *exchange = direct->exchange;
    if (!direct->dialogue) {
        struct dialogue *dialogue = direct->dialogue = dialogue_for(direct);
        direct->way = ++dialogue->last_way;
        TAILQ_INSERT_TAIL(&dialogue->members, direct, link);
        if (queue_size(&exchange->upload) == 0)
            return ADMISSION_GRANTED; /* it only listens */
        submit(direct);
    }
    if (exchange->connection->stream.ended)
        conversation_withdraw(conversation_of(direct), direct->way);
    if (direct_is_held(direct))
        return ADMISSION_WAITING;
    if (direct->outgoing.size == 0) {
        answer_locally(direct);
        return ADMISSION_ANSWERED;
    }
    queue_add(&exchange->upload, direct->is_batch ? SPAN("[") : SPAN(""));
    queue_add(&exchange->upload, buffer_span(&direct->outgoing));
    queue_add(&exchange->upload, direct->is_batch ? SPAN("]") : SPAN(""));
    buffer_free(&direct->outgoing);
    exchange->request.framing = FRAMING_LENGTH;
    exchange->request.length = queue_size(&exchange->upload);
    return ADMISSION_GRANTED;
}

struct queue *direct_input(struct direct *direct)
{
    return &direct->events.waiting;
}

static bool is_in_session(const struct direct *direct)
{
    return headers_get(&direct->exchange->request.headers, SESSION_HEADER);
}

static void feed(struct direct *direct, struct span message)
{
    if (direct->streaming && is_in_session(direct))
        direct->dialogue->listener = direct;
    conversation_from_server(conversation_of(direct), direct->way, message);
}

static bool can_resume(const struct direct *direct)
{
    return direct->events.last_id.size && is_in_session(direct);
}

static bool deliver_events(struct direct *direct, bool ended)
{
    struct conversation *conversation = conversation_of(direct);
    direct->streaming = true;
    if (direct->answers)
        add_event(direct, buffer_span(&direct->answer));
    direct->answers = 0;
    enum event_result result = EVENT_WHOLE;
    while (result == EVENT_WHOLE && !direct_is_held(direct)) {
        if (direct->has_fields)
            add_event(direct, SPAN(""));
        result = events_next(&direct->events, MAX_MESSAGE_BYTES);
        direct->has_fields = result == EVENT_WHOLE;
        if (direct->has_fields && direct->events.data.size)
            feed(direct, buffer_span(&direct->events.data));
    }
    bool done = ended && result == EVENT_UNFINISHED;
    if (result == EVENT_TOO_LONG || (done && !can_resume(direct)))
        conversation_abandon(conversation, direct->way, OUTCOME_UNKNOWN,
                             done ? ENDED_UNANSWERED : ANSWER_TOO_LARGE);
    return done || result == EVENT_TOO_LONG;
}

/* An error's page, such as one that starts OAuth. Clients quote it. */
static void pass_page(struct exchange *exchange, struct span page)
{
    const struct gateway *gateway = exchange->connection->gateway;
    cleanup_buffer struct buffer scrubbed = {0};
    known_secrets_scrub(gateway, page, &scrubbed);
    if (!sanitize(buffer_span(&scrubbed), gateway->setup.network.link_hosts,
                  &exchange->download.bytes))
        queue_add(&exchange->download, buffer_span(&scrubbed));
}

static bool has_timed_out(const struct direct *direct)
{
    return direct->answers && !conversation_is_awaiting(conversation_of(direct), direct->way);
}

static bool deliver_whole(struct direct *direct, bool ended)
{
    struct exchange *exchange = direct->exchange;
    struct conversation *conversation = conversation_of(direct);
    struct queue *body = direct_input(direct);
    int status = exchange->reply.status;
    if (queue_size(body) > MAX_MESSAGE_BYTES || (!ended && has_timed_out(direct))) {
        conversation_abandon(conversation, direct->way, OUTCOME_UNKNOWN, ANSWER_TOO_LARGE);
        take_answer(direct, &exchange->download);
        return true;
    }
    if (ended && !direct->fed && queue_size(body))
        feed(direct, queue_span(body));
    direct->fed = ended;
    if (!ended || direct_is_held(direct))
        return false;
    bool is_not_an_answer = (status >= 300 || status == 202) && direct->answers == 0;
    conversation_abandon(
        conversation, direct->way,
        status >= 300 && status < 500 ? OUTCOME_NOT_STARTED : OUTCOME_UNKNOWN,
        arena_printf(&exchange->arena, "the server gave HTTP status %d and no answer", status));
    if (is_not_an_answer)
        pass_page(exchange, queue_span(body));
    else if (exchange->reply.has_body)
        take_answer(direct, &exchange->download);
    return true;
}

bool direct_deliver(struct direct *direct, bool ended)
{
    const struct reply *reply = &direct->exchange->reply;
    if (reply->status)
        return reply->status < 300 && is_event_stream(&reply->headers)
                   ? deliver_events(direct, ended)
                   : deliver_whole(direct, ended);
    bool timed_out = has_timed_out(direct);
    if (timed_out)
        answer_locally(direct);
    return timed_out;
}

void direct_free(struct direct *direct)
{
    if (!direct)
        return;
    struct dialogue *dialogue = direct->dialogue;
    if (dialogue) {
        bool was_sent = direct->exchange->outcome.outcome != OUTCOME_NOT_STARTED;
        direct->streaming = false;
        if (!can_resume(direct))
            conversation_abandon(conversation_of(direct), direct->way,
                                 was_sent ? OUTCOME_UNKNOWN : OUTCOME_NOT_STARTED,
                                 "its HTTP request ended without an answer");
        TAILQ_REMOVE(&dialogue->members, direct, link);
        if (dialogue->listener == direct)
            dialogue->listener = NULL;
    }
    buffer_free(&direct->outgoing);
    buffer_free(&direct->answer);
    events_free(&direct->events);
    free(direct);
}
