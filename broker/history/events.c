#include "broker/history/events.h"

#include "broker/history/encoding.h"
#include "broker/history/inputs.h"

static struct past_session *find_session(struct session_cache *cache, struct history *history,
                                         int64_t seq, struct error *err)
{
    for (size_t i = 0; seq && i < COUNT_OF(cache->places); i++)
        if (cache->places[i].seq == seq)
            return &cache->places[i];
    struct past_session *session = &cache->places[cache->oldest++ % COUNT_OF(cache->places)];
    struct arena *arena = &session->arena;
    arena_free(arena);
    session->seq = session->policy_from = session->policy_until = 0;
    struct record start;
    if (!history_get(history, seq, &start, arena, err))
        return NULL;
    session->seq = seq;
    session->id = start.name.data;
    session->facts = decode_value(start.body, arena);
    session->agent = string_field(session->facts, "agent", arena);
    session->policy = string_field(session->facts, "policy", arena);
    session->terms = string_field(session->facts, "terms", arena);
    return session;
}

static bool find_policy(struct past_session *session, struct history *history, int64_t at,
                        struct error *err)
{
#define RELOADS "FROM record INDEXED BY record_marker WHERE kind <= 4 AND kind = 2 AND name = ?1"
    cleanup_query struct query query =
        query_start(&history->database, "SELECT (SELECT max(seq) " RELOADS " AND seq < ?2),"
                                        " (SELECT min(seq) " RELOADS " AND seq > ?2)");
    query_bind_text(&query, span_of(session->id));
    query_bind_int(&query, at);
    bool found = query_row(&query);
    int64_t before = found ? query_int(&query, 0) : 0, after = found ? query_int(&query, 1) : 0;
    struct arena *arena = &session->policy_arena;
    arena_free(arena);
    struct record reload;
    if (!query_done(&query, err) ||
        (before && !history_get(history, before, &reload, arena, err))) {
        session->seq = 0;
        return false;
    }
    struct value facts = before ? decode_value(reload.body, arena) : session->facts;
    session->policy = string_field(facts, "policy", arena);
    session->terms = string_field(facts, "terms", arena);
    session->policy_from = before;
    session->policy_until = after ?: INT64_MAX;
    return true;
}

const struct past_session *session_cache_get_at(struct session_cache *cache,
                                                struct history *history, int64_t seq, int64_t at,
                                                struct error *err)
{
    struct past_session *session = find_session(cache, history, seq, err);
    bool known = session && session->policy_from < at && at < session->policy_until;
    return known || (session && find_policy(session, history, at, err)) ? session : NULL;
}

void session_cache_free(struct session_cache *cache)
{
    for (size_t i = 0; i < COUNT_OF(cache->places); i++) {
        arena_free(&cache->places[i].arena);
        arena_free(&cache->places[i].policy_arena);
    }
    buffer_free(&cache->request);
    *cache = (struct session_cache){0};
}

const char *agent_in_note(struct span note, struct arena *arena)
{
    static const char key[] = "\"agent\":";
    if (!span_has(note, key))
        return NULL;
    const char *agent = string_field(decode_value(note, arena), "agent", arena);
    return *agent ? agent : NULL;
}

struct policy_event event_of(const struct record *record)
{
    bool is_request = record->kind <= RECORD_DENIED;
    enum event_kind outcome = record->kind == RECORD_RESPONSE ? EVENT_RESPONSE : EVENT_ERROR;
    return (struct policy_event){
        .position = 2 * record->seq, /* leaves room for a request's verdict */
        .time = record->clock,
        .now = record->time,
        .request = is_request ? record->seq : record->link,
        .kind = is_request ? EVENT_REQUEST : outcome,
    };
}

/* Replaces an outcome with the name, body and note of its request, which is mostly the last one
 * read. */
static bool find_request(struct session_cache *cache, struct history *history,
                         struct record *record, struct arena *arena, struct error *err)
{
    if (record->kind <= RECORD_DENIED) {
        cache->request_seq = record->seq;
        buffer_resize(&cache->request, 0);
        buffer_put_bytes(&cache->request, record->name);
        buffer_put_bytes(&cache->request, record->body);
        buffer_put_bytes(&cache->request, record->note);
    } else if (cache->request_seq && record->link == cache->request_seq) {
        struct reader reader = {buffer_span(&cache->request)};
        record->name = reader_bytes(&reader);
        record->body = reader_bytes(&reader);
        record->note = reader_bytes(&reader);
    } else {
        return history_get(history, record->link, record, arena, err);
    }
    return true;
}

bool events_read(struct session_cache *sessions, struct history *history,
                 const struct record *record, struct policy_event *event, struct arena *arena,
                 struct error *err)
{
    *event = event_of(record);
    struct record request = *record;
    const struct past_session *session = find_session(sessions, history, record->session, err);
    if (!session || !find_request(sessions, history, &request, arena, err))
        return false;
    event->action = arena_span(arena, request.name);
    event->agent = agent_in_note(request.note, arena) ?: session->agent;
    event->session = session->id;
    event->input = input_decode(&request, arena);
    if (event->kind == EVENT_RESPONSE)
        event->output = decode_value(record->body, arena);
    return (event->input.type == VALUE_RECORD &&
            (event->kind != EVENT_RESPONSE || event->output.type == VALUE_RECORD)) ||
           database_fail(&history->database, "a record is not valid JSON", err);
}

struct policy_event verdict_event(struct policy_event request, bool allowed)
{
    request.position++;
    request.kind = allowed ? EVENT_ALLOWED : EVENT_DENIED;
    return request;
}
