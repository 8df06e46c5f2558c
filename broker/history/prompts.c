#include "broker/history/prompts.h"

#include "broker/history/encoding.h"

/* `kind <= 4` lets SQLite use the index of markers. */
#define IS(kind) "kind <= 4 AND kind = " #kind
#define HELD IS(-1)
#define RELEASED IS(-2)
#define PROMPT IS(-3)
#define ANSWER IS(-4)
#define GRANT IS(-5)
#define CLOSED IS(-6)
#define NO_RECORD(kind, id) \
    "NOT EXISTS (SELECT 1 FROM record WHERE " kind " AND name = CAST(" id " AS TEXT))"

static bool find_about(struct history *history, enum record_kind kind, int64_t id, int64_t *seq,
                       struct error *err)
{
    cleanup_arena struct arena arena = {0};
    return history_find_marker(history, kind, arena_printf(&arena, "%lld", (long long)id), seq,
                               err);
}

static bool read_answer(struct history *history, int64_t seq, struct prompt *prompt,
                        struct arena *arena, struct error *err)
{
    struct record record;
    if (!history_get(history, seq, &record, arena, err))
        return false;
    prompt->answered = record.clock;
    prompt->answer = decode_value(record.body, arena);
    prompt->allows = string_equal(string_field(prompt->answer, "answer", arena), "allow");
    prompt->is_grant = *string_field(prompt->answer, "scope", arena);
    prompt->until = value_number_in(prompt->answer, "until");
    return true;
}

bool prompt_read(struct history *history, int64_t id, struct prompt *prompt, struct arena *arena,
                 struct error *err)
{
    *prompt = (struct prompt){0};
    struct record record = {0};
    int64_t last, answer, closing;
    if (!history_last_seq(history, &last, err) ||
        (id > 0 && id <= last && !history_get(history, id, &record, arena, err)))
        return false;
    if (record.kind != RECORD_PROMPT)
        return true;
    if (!find_about(history, RECORD_ANSWER, id, &answer, err) ||
        !find_about(history, RECORD_CLOSED, id, &closing, err))
        return false;
    struct value question = decode_value(record.body, arena);
    struct value rules = value_field(question, SPAN("rules"));
    *prompt = (struct prompt){.id = id,
                              .session = record.session,
                              .deadline = record.link,
                              .question = question,
                              .rules = rules.type == VALUE_SET ? rules : value_set(NULL, 0),
                              .policy = string_field(question, "policy", arena),
                              .key = record.name.data,
                              .wide_key = string_field(question, "wide_key", arena),
                              .closed = closing};
    return !answer || read_answer(history, answer, prompt, arena, err);
}

bool prompts_append(struct history *history, enum record_kind kind, int64_t id, int64_t session,
                    struct value body, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    struct record record = {.kind = kind,
                            .session = session,
                            .link = id,
                            .name = span_of(arena_printf(&arena, "%lld", (long long)id))};
    return history_append_value(history, &record, body, err);
}

bool prompts_find(struct history *history, const char *key, record_ids *ids, struct error *err)
{
    cleanup_query struct query query =
        query_start(&history->database, "SELECT seq FROM record WHERE " PROMPT
                                        " AND name = ? ORDER BY seq DESC LIMIT 8");
    query_bind_text(&query, span_of(key));
    return query_ids(&query, ids, err);
}

#define GRANTS                                                        \
    "SELECT link FROM record g INDEXED BY record_marker WHERE " GRANT \
    " AND json_extract(body, '$.until') > ? AND " NO_RECORD(CLOSED, "g.link")

bool prompts_find_grants(struct history *history, const char *key, const char *wide_key,
                         int64_t now, record_ids *ids, struct error *err)
{
    cleanup_query struct query query = query_start(
        &history->database, key ? GRANTS " AND name IN (?, ?)" : GRANTS " ORDER BY link");
    query_bind_int(&query, now);
    if (key) {
        query_bind_text(&query, span_of(key));
        query_bind_text(&query, span_of(wide_key));
    }
    return query_ids(&query, ids, err);
}

bool prompts_find_held(struct history *history, int64_t session, record_ids *ids, struct error *err)
{
    cleanup_query struct query query =
        query_start(&history->database,
                    "SELECT seq FROM record h INDEXED BY record_marker WHERE " HELD
                    " AND seq > max(?1, (SELECT min(seq) FROM open_session))"
                    " AND ?1 IN (0, session) AND " NO_RECORD(RELEASED, "h.seq") " ORDER BY seq");
    query_bind_int(&query, session);
    return query_ids(&query, ids, err);
}

bool prompts_count_open(struct history *history, int64_t session, int64_t now, int64_t *count,
                        struct error *err)
{
    cleanup_query struct query query =
        query_start(&history->database,
                    "SELECT count(*) FROM record p INDEXED BY record_marker WHERE " PROMPT
                    " AND seq > ?1 AND session = ?1 AND link > ?2 AND " NO_RECORD(ANSWER, "p.seq"));
    query_bind_int(&query, session);
    query_bind_int(&query, now);
    return query_number(&query, count, err);
}

bool prompts_latest_answer(struct history *history, int64_t *seq, struct error *err)
{
    return database_run(&history->database, "SELECT max(seq) FROM record WHERE " ANSWER, seq, err);
}

bool prompts_find_verdict(struct history *history, int64_t held, int64_t *decided,
                          struct error *err)
{
    if (!find_about(history, RECORD_RELEASED, held, decided, err))
        return false;
    *decided += *decided != 0;
    return true;
}

/* No policy is asked, since a killed session's may be unknown here. */
static bool refuse(struct history *history, int64_t held, record_visitor *visit, void *context,
                   struct error *err)
{
    cleanup_arena struct arena arena = {0};
    struct record record;
    if (!history_get(history, held, &record, &arena, err) ||
        !prompts_append(history, RECORD_RELEASED, held, record.session, (struct value){0}, err))
        return false;
    struct value was = decode_value(record.note, &arena);
    cleanup_buffer struct buffer note = {0};
    encode_value(&note, RECORD_OF(&arena, FIELD("agent", value_field(was, SPAN("agent"))),
                                  FIELD("fault", value_bool(true)), FIELD("held", value_long(held)),
                                  FIELD("prompt", value_field(was, SPAN("prompt"))),
                                  FIELD("reason", value_string(SPAN("its session ended while it "
                                                                    "waited for approval"))),
                                  FIELD("rules", value_field(was, SPAN("rules")))));
    record.kind = RECORD_DENIED;
    record.note = buffer_span(&note);
    history_stamp(history, &record);
    return history_append(history, &record, err) && visit(&record, context, err);
}

bool prompts_refuse_held(struct history *history, int64_t session, record_visitor *visit,
                         void *context, struct error *err)
{
    cleanup_vec record_ids held = {0};
    if (!prompts_find_held(history, session, &held, err))
        return false;
    VEC_EACH (id, &held) {
        if (!refuse(history, *id, visit, context, err))
            return false;
    }
    return true;
}
