#include "broker/history/pruned.h"

#include "broker/history/encoding.h"
#include "common/text/text.h"

static bool parse_hash(struct span hex, unsigned char hash[DIGEST_BYTES])
{
    for (size_t i = 0; i < DIGEST_BYTES; i++) {
        int64_t byte;
        if (hex.size != 2 * DIGEST_BYTES ||
            !span_to_number((struct span){hex.data + 2 * i, 2}, 16, &byte))
            return false;
        hash[i] = byte;
    }
    return true;
}

bool pruned_parse(const struct record *record, struct pruned *pruned, struct arena *arena)
{
    struct value facts = decode_value(record->body, arena);
    *pruned = (struct pruned){
        record->seq,
        record->clock,
        {record->link, value_number_in(facts, "clock"), value_number_in(facts, "time")},
        value_number_in(facts, "event"),
        value_number_in(facts, "event_clock"),
        value_field(facts, SPAN("actions"))};
    return record->link > 0 && record->link < record->seq && pruned->event_seq >= 0 &&
           pruned->event_seq <= record->link && pruned->event_clock >= 0 &&
           pruned->event_clock <= record->clock && pruned->actions.type == VALUE_RECORD &&
           parse_hash(span_of(string_field(facts, "hash", arena)), pruned->through.hash);
}

struct value pruned_describe(const struct pruned *pruned, const char *user, struct arena *arena)
{
    cleanup_buffer struct buffer hash = {0};
    text_add_hex(&hash, pruned->through.hash, DIGEST_BYTES);
    return RECORD_OF(arena, FIELD("actions", pruned->actions),
                     FIELD("clock", value_long(pruned->through.clock)),
                     FIELD("event", value_long(pruned->event_seq)),
                     FIELD("event_clock", value_long(pruned->event_clock)),
                     FIELD("hash", value_from_bytes(arena_string(arena, hash.data), arena)),
                     FIELD("time", value_long(pruned->through.time)),
                     FIELD("user", value_from_bytes(user, arena)));
}

bool pruned_read_from(struct database *database, struct pruned *pruned, struct arena *arena,
                      struct error *err)
{
    *pruned = (struct pruned){0};
    cleanup_query struct query query = query_start(
        database, "SELECT seq, clock, link, body FROM record WHERE kind <= 4 AND kind = -9"
                  " AND name = '" PRUNED_NAME "' ORDER BY seq DESC LIMIT 1");
    if (!query_row(&query))
        return query_done(&query, err);
    cleanup_arena struct arena scratch = {0};
    const struct record record = {query_int(&query, 0), .clock = query_int(&query, 1),
                                  .link = query_int(&query, 2), .body = query_bytes(&query, 3)};
    if (!pruned_parse(&record, pruned, arena ?: &scratch))
        return database_fail(database, "the record of a prune is malformed", err);
    if (!arena)
        pruned->actions = (struct value){0};
    return true;
}

/* Every start comes here, and has the first statement prepared anyway. */
bool pruned_read(struct history *history, struct pruned *pruned, struct arena *arena,
                 struct error *err)
{
    *pruned = (struct pruned){0};
    int64_t seq;
    return history_find_marker(history, RECORD_PRUNED, PRUNED_NAME, &seq, err) &&
           (!seq || pruned_read_from(&history->database, pruned, arena, err));
}

bool pruned_reaches(const struct pruned *pruned, const char *action, int64_t clock, int64_t horizon)
{
    return pruned->event_seq && clock - pruned->event_clock <= horizon &&
           (!action || value_field(pruned->actions, span_of(action)).type != VALUE_ABSENT);
}

void pruned_remark(struct history *history)
{
    struct pruned pruned;
    struct error ignored;
    if (pruned_read(history, &pruned, NULL, &ignored) && pruned.seq)
        report("this history has been pruned up to record %lld, so only later actions count here",
               (long long)pruned.through.seq);
}

bool pruned_fail_missing(struct history *history, int64_t seq, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    struct pruned pruned;
    if (!pruned_read(history, &pruned, NULL, err))
        return false;
    if (seq < 1 || seq > pruned.through.seq)
        return database_fail(&history->database,
                             arena_printf(&arena, "record %lld is missing", (long long)seq), err);
    error_set(err, "the history %s has been pruned up to record %lld, which takes in %lld",
              history->database.path, (long long)pruned.through.seq, (long long)seq);
    err->code = ESTALE;
    return false;
}
