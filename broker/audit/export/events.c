#include "broker/audit/export/events.h"

#include <sys/param.h>

#include "broker/audit/export/event_types.h"
#include "broker/audit/verify/heads.h"
#include "broker/history/encoding.h"
#include "broker/history/pruned.h"
#include "common/clock.h"
#include "common/text.h"

enum {
    BYTES_IN_A_BATCH = 1 << 20,
    RECORDS_IN_A_READ = 2048,
};

/* The records of one read transaction. */
struct stretch {
    const struct event_source *source;
    int64_t after, through;
    VEC(int64_t) selected; /* the actions among them that match, in order */
};

enum record_column {
    COLUMN_SEQ,
    COLUMN_HASH,
    COLUMN_KIND,
    COLUMN_TIME,
    COLUMN_LINK,
};

static void set_mark(struct record_mark *mark, int64_t seq, struct span hash)
{
    cleanup_buffer struct buffer hex = {0};
    text_add_hex(&hex, hash.data, MIN(hash.size, DIGEST_BYTES));
    mark->seq = seq;
    memcpy(mark->hash, buffer_string(&hex), hex.size + 1);
}

static void read_mark(const struct query *record, struct record_mark *mark)
{
    set_mark(mark, query_int(record, COLUMN_SEQ), query_bytes(record, COLUMN_HASH));
}

bool events_find_origin(struct event_source *source, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    struct finder *finder = source->finder;
    struct history history = {.database = finder->database};
    struct pruned pruned = {0};
    bool found = history_load_token_key(&history, err) && pruned_read(&history, &pruned, NULL, err);
    finder->database = history.database;
    memcpy(source->identity, history_identity(&history, &arena), sizeof source->identity);
    set_mark(&source->pruned, pruned.through.seq,
             (struct span){(const char *)pruned.through.hash, DIGEST_BYTES});
    return found;
}

bool events_mark(struct finder *finder, int64_t seq, struct record_mark *mark, struct error *err)
{
    cleanup_query struct query query =
        query_start(&finder->database, "SELECT seq, hash FROM record WHERE seq = ?");
    query_bind_int(&query, seq);
    *mark = (struct record_mark){seq};
    if (query_row(&query))
        read_mark(&query, mark);
    return query_done(&query, err);
}

static bool note_selected(sqlite3_stmt *row, void *context, struct error *err)
{
    (void)err;
    struct stretch *stretch = context;
    vec_push(&stretch->selected, sqlite3_column_int64(row, 0));
    return true;
}

static bool find_selected(struct stretch *stretch, struct error *err)
{
    return finder_walk(stretch->source->finder, stretch->source->selection,
                       (struct page){stretch->after, stretch->through + 1}, note_selected, stretch,
                       err);
}

static int order_ids(const void *a, const void *b)
{
    int64_t first = *(const int64_t *)a, second = *(const int64_t *)b;
    return (first > second) - (first < second);
}

static bool is_selected(const struct stretch *stretch, int64_t action, bool *selected,
                        struct error *err)
{
    if (action > stretch->after && action <= stretch->through) {
        *selected =
            stretch->selected.count && bsearch(&action, stretch->selected.items,
                                               stretch->selected.count, sizeof action, order_ids);
        return true;
    }
    struct stretch alone = {stretch->source, action - 1, action};
    bool found = !action || find_selected(&alone, err);
    *selected = alone.selected.count;
    free(alone.selected.items);
    return found;
}

/* The action that the record is about, or 0. */
static bool find_action(struct database *database, const struct event_type *type,
                        const struct query *record, int64_t *action, struct error *err)
{
    *action =
        type->about ? query_int(record, type->about == ABOUT_LINK ? COLUMN_LINK : COLUMN_SEQ) : 0;
    if (!type->to_action)
        return true;
    cleanup_query struct query query = query_start(database, type->to_action);
    query_bind_int(&query, *action);
    *action = query_row(&query) ? query_int(&query, 0) : 0;
    return query_done(&query, err);
}

static void add_column(otlp_attributes *attributes, const struct query *row, int column,
                       struct arena *arena)
{
    int type = sqlite3_column_type(row->statement, column);
    struct span name = span_of(sqlite3_column_name(row->statement, column));
    struct value value;
    if (span_skip(&name, AS_BOOLEAN))
        value = value_bool(query_int(row, column));
    else if (span_skip(&name, AS_LIST))
        value = decode_value(query_bytes(row, column), arena);
    else
        value = type == SQLITE_INTEGER ? value_long(query_int(row, column))
                                       : value_string(query_bytes(row, column));
    if (type != SQLITE_NULL && (value.type != VALUE_SET || value.set.count))
        vec_push(attributes, (struct field){name, value});
}

static void add_identity(struct otlp_event *event, const char *uid, int64_t seq)
{
    vec_push(&event->attributes, FIELD("event.name", value_string(span_of(event->name))));
    vec_push(&event->attributes, FIELD("log.record.uid", value_string(span_of(uid))));
    vec_push(&event->attributes, FIELD("weir.record", value_long(seq)));
}

static struct value head_at(const struct event_source *source, const struct query *record,
                            struct arena *arena)
{
    struct head head = {query_int(record, COLUMN_SEQ)};
    struct span hash = query_bytes(record, COLUMN_HASH);
    memcpy(head.hash, hash.data, MIN(hash.size, sizeof head.hash));
    return value_string(span_of(head_word(source->identity, &head, arena)));
}

static bool add_event(const struct event_source *source, const struct event_type *type,
                      const struct query *record, int64_t action, struct otlp_batch *batch,
                      struct error *err)
{
    cleanup_query struct query row = query_start(&source->finder->database, type->sql);
    query_bind_int(&row, query_int(record, COLUMN_SEQ));
    if (sqlite3_bind_parameter_count(row.statement) > 1)
        query_bind_int(&row, action);
    if (!query_row(&row))
        return query_done(&row, err);
    cleanup_arena struct arena arena = {0};
    cleanup_buffer struct buffer body = {0};
    text_add_printable(&body, query_bytes(&row, EVENT_BODY), ESCAPE_NEWLINES);
    struct otlp_event event = {type->name, query_int(&row, EVENT_WARNS) ? OTLP_WARN : OTLP_INFO,
                               query_int(record, COLUMN_TIME), buffer_span(&body)};
    struct record_mark mark;
    read_mark(record, &mark);
    add_identity(&event, mark.hash, mark.seq);
    if (type->kind == RECORD_SEAL)
        vec_push(&event.attributes, FIELD("weir.head", head_at(source, record, &arena)));
    for (int column = EVENT_ATTRIBUTES; column < sqlite3_column_count(row.statement); column++)
        add_column(&event.attributes, &row, column, &arena);
    otlp_batch_add(batch, &event);
    free(event.attributes.items);
    return true;
}

static bool add_record(const struct stretch *stretch, const struct query *record,
                       struct otlp_batch *batch, struct error *err)
{
    struct database *database = &stretch->source->finder->database;
    for (const struct event_type *type = event_types; type->name; type++) {
        int64_t action;
        bool selected = true;
        if (type->kind == query_int(record, COLUMN_KIND) &&
            (!find_action(database, type, record, &action, err) ||
             (stretch->source->selection && !is_selected(stretch, action, &selected, err)) ||
             (selected && !add_event(stretch->source, type, record, action, batch, err))))
            return false;
    }
    return true;
}

static bool is_full(const struct otlp_batch *batch, size_t most)
{
    return batch->count >= most || batch->events.size >= BYTES_IN_A_BATCH;
}

static bool add_stretch(struct stretch *stretch, struct record_mark *mark, size_t most,
                        struct otlp_batch *batch, struct error *err)
{
    if (stretch->source->selection && !find_selected(stretch, err))
        return false;
    cleanup_query struct query record =
        query_start(&stretch->source->finder->database,
                    "SELECT seq, hash, kind, time, link FROM record WHERE seq > ? AND seq <= ?"
                    " ORDER BY seq");
    query_bind_int(&record, stretch->after);
    query_bind_int(&record, stretch->through);
    while (query_row(&record)) {
        if (!add_record(stretch, &record, batch, err))
            return false;
        read_mark(&record, mark);
        if (is_full(batch, most))
            return true;
    }
    if (mark->seq < stretch->through)
        *mark = (struct record_mark){stretch->through}; /* it was pruned */
    return query_done(&record, err);
}

/* Pruning leaves long runs of numbers unused. */
static bool find_next(struct finder *finder, int64_t after, int64_t *seq, struct error *err)
{
    cleanup_query struct query query =
        query_start(&finder->database, "SELECT min(seq) FROM record WHERE seq > ?");
    query_bind_int(&query, after);
    *seq = query_row(&query) ? query_int(&query, 0) : 0;
    return query_done(&query, err);
}

bool events_fill(const struct event_source *source, struct record_mark *mark, size_t most,
                 struct otlp_batch *batch, struct error *err)
{
    while (mark->seq < source->last && !is_full(batch, most)) {
        int64_t next;
        if (!find_next(source->finder, mark->seq, &next, err))
            return false;
        int64_t after = MIN(next ?: INT64_MAX, source->last) - 1;
        struct stretch stretch = {source, after,
                                  after + MIN(source->last - after, RECORDS_IN_A_READ)};
        bool added = add_stretch(&stretch, mark, most, batch, err);
        free(stretch.selected.items);
        if (!added)
            return false;
    }
    return true;
}

void events_add_gap(struct otlp_batch *batch, const struct record_mark *sent, const char *cause,
                    const char *message)
{
    cleanup_arena struct arena arena = {0};
    struct otlp_event event = {"weir.gap", OTLP_ERROR, clock_microseconds(CLOCK_REALTIME),
                               span_of(message)};
    add_identity(&event, arena_printf(&arena, "%s-%s", sent->hash, cause), sent->seq);
    vec_push(&event.attributes, FIELD("weir.cause", value_string(span_of(cause))));
    otlp_batch_add(batch, &event);
    free(event.attributes.items);
}
