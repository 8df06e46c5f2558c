#include "broker/audit/export/events.h"

#include <inttypes.h>
#include <sys/param.h>

#include "broker/audit/export/event_types.h"
#include "broker/audit/verify/heads.h"
#include "broker/history/encoding.h"
#include "broker/history/pruned.h"
#include "common/clock.h"
#include "common/text/text.h"

enum {
    BYTES_IN_A_BATCH = 1 << 20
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
    struct finder *finder = source->finder;
    struct history history = {.database = finder->database};
    struct pruned pruned = {0};
    bool found = history_load_identity(&history, err) && pruned_read(&history, &pruned, NULL, err);
    finder->database = history.database;
    memcpy(source->identity, history.identity, sizeof source->identity);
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
    return query_number(&query, action, err);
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

static bool add_record(const struct event_source *source, const struct query *record,
                       bool is_certain, struct otlp_batch *batch, struct error *err)
{
    int64_t kind = query_int(record, COLUMN_KIND);
    for (const struct event_type *type = event_types; type->name; type++) {
        int64_t action;
        bool selected = true;
        if (type->kind == kind &&
            (!find_action(&source->finder->database, type, record, &action, err) ||
             (!is_certain && !shortlist_has(&source->shortlist, action, &selected, err)) ||
             (selected && !add_event(source, type, record, action, batch, err))))
            return false;
    }
    return true;
}

static bool is_full(const struct otlp_batch *batch, size_t most)
{
    return batch->count >= most || batch->events.size >= BYTES_IN_A_BATCH;
}

/* Of the records from `first` to `last`, until the batch is full. */
static bool add_range(const struct event_source *source, struct listed first, int64_t last,
                      struct record_mark *mark, size_t most, struct otlp_batch *batch,
                      struct error *err)
{
    cleanup_query struct query record =
        query_start(&source->finder->database, "SELECT seq, hash, kind, time, link FROM record"
                                               " WHERE seq BETWEEN ? AND ? ORDER BY seq");
    query_bind_int(&record, first.seq);
    query_bind_int(&record, last);
    while (query_row(&record)) {
        read_mark(&record, mark);
        if (!add_record(source, &record, first.is_certain, batch, err))
            return false;
        if (is_full(batch, most))
            return true;
    }
    if (mark->seq < last)
        *mark = (struct record_mark){last}; /* it was pruned */
    return query_done(&record, err);
}

bool events_fill(struct event_source *source, struct record_mark *mark, size_t most,
                 struct otlp_batch *batch, struct error *err)
{
    if (!source->selection)
        return add_range(source, (struct listed){mark->seq + 1, true}, source->last, mark, most,
                         batch, err);
    if (!source->shortlist.finder)
        source->shortlist = (struct shortlist){source->finder, source->selection, source->last};
    while (mark->seq < source->last && !is_full(batch, most)) {
        struct listed next;
        if (!shortlist_next(&source->shortlist, mark->seq, &next, err))
            return false;
        if (!next.seq)
            return events_mark(source->finder, source->last, mark, err);
        if (!add_range(source, next, next.seq, mark, most, batch, err))
            return false;
    }
    return true;
}

void event_source_free(struct event_source *source)
{
    shortlist_free(&source->shortlist);
}

void events_add_notice(const struct event_source *source, const struct notice *notice,
                       struct otlp_batch *batch)
{
    cleanup_arena struct arena arena = {0};
    struct otlp_event event = {notice->cause ? "weir.gap" : "weir.stall",
                               notice->cause ? OTLP_ERROR : OTLP_WARN,
                               clock_microseconds(CLOCK_REALTIME), span_of(notice->message)};
    add_identity(&event,
                 arena_printf(&arena, "%s-%" PRId64 "-%" PRId64, source->identity, notice->first,
                              event.time),
                 notice->first);
    vec_push(&event.attributes, FIELD("weir.through", value_long(notice->through)));
    if (notice->cause)
        vec_push(&event.attributes, FIELD("weir.cause", value_string(span_of(notice->cause))));
    otlp_batch_add(batch, &event);
    free(event.attributes.items);
}
