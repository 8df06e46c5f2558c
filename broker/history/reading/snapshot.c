#include "broker/history/reading/snapshot.h"

#include "broker/history/encoding.h"

bool snapshot_open(struct snapshot *snapshot, const char *path, struct error *err)
{
    *snapshot = (struct snapshot){.history.wal = -1};
    struct database *database = &snapshot->history.database;
    /* The transaction's first read fixes what it sees. */
    return database_open_read_only(database, path, err) &&
           database_run(database, "BEGIN", NULL, err) &&
           history_last_seq(&snapshot->history, &snapshot->last, err);
}

void snapshot_close(struct snapshot *snapshot)
{
    session_cache_free(&snapshot->sessions);
    database_close(&snapshot->history.database);
}

struct walk {
    struct snapshot *snapshot;
    entry_visitor *visit;
    void *context;
};

static bool visit_record(const struct record *record, void *context, struct error *err)
{
    if (record->kind < RECORD_ALLOWED)
        return true;
    const struct walk *walk = context;
    struct session_cache *sessions = &walk->snapshot->sessions;
    struct history *history = &walk->snapshot->history;
    cleanup_arena struct arena arena = {0};
    struct past_event entry = {record, .allowed = record->kind == RECORD_ALLOWED, .arena = &arena};
    entry.session = session_cache_get_at(sessions, history, record->session, record->seq, err);
    return entry.session && events_read(sessions, history, record, &entry.event, &arena, err) &&
           walk->visit(&entry, walk->context, err);
}

bool snapshot_walk(struct snapshot *snapshot, int64_t after, int64_t through, entry_visitor *visit,
                   void *context, struct error *err)
{
    struct walk walk = {snapshot, visit, context};
    return history_seek(&snapshot->history, after, err) &&
           history_advance(&snapshot->history, through, visit_record, &walk, err);
}

static bool visit_request(const struct record *record, void *context, struct error *err)
{
    return record->kind > RECORD_DENIED || visit_record(record, context, err);
}

bool snapshot_walk_requests(struct snapshot *snapshot, entry_visitor *visit, void *context,
                            struct error *err)
{
    struct walk walk = {snapshot, visit, context};
    return history_seek(&snapshot->history, 0, err) &&
           history_advance(&snapshot->history, snapshot->last, visit_request, &walk, err);
}

struct value entry_note(const struct past_event *entry)
{
    return decode_value(entry->record->note, entry->arena);
}
