#include "broker/history/remnant.h"

#include <stdio.h>
#include <sys/param.h>

bool remnant_take(struct history *history, int64_t seq, struct kept_record *kept, struct error *err)
{
    cleanup_query struct query query =
        query_start(&history->database, "SELECT * FROM record WHERE seq = ?");
    query_bind_int(&query, seq);
    if (!query_row(&query))
        return query_done(&query, err) && pruned_fail_missing(history, seq, err);
    cleanup_buffer struct buffer row = {0};
    for (int column = 0; column < sqlite3_column_count(query.statement); column++) {
        buffer_put_int(&row, sqlite3_column_type(query.statement, column));
        buffer_put_bytes(&row, query_bytes(&query, column));
    }
    cleanup_arena struct arena arena = {0};
    kept->seq = seq;
    snprintf(kept->fingerprint, sizeof kept->fingerprint, "%s",
             digest_hex(&arena, buffer_span(&row), FINGERPRINT_DIGITS));
    return true;
}

void remnant_add_note(struct buffer *out, const kept_records *kept)
{
    buffer_add_char(out, '[');
    VEC_EACH (record, kept)
        buffer_printf(out, "%s[%lld,\"%s\"]", record == kept->items ? "" : ",",
                      (long long)record->seq, record->fingerprint);
    buffer_add_char(out, ']');
}

bool remnant_parse_note(struct span note, kept_records *kept)
{
    if (!span_skip(&note, "["))
        return false;
    for (int64_t last = 0; span_skip(&note, last ? ",[" : "[");) {
        struct kept_record record = {0};
        struct span number, fingerprint;
        if (!span_cut(&note, ',', &number) || !span_to_number(number, 10, &record.seq) ||
            record.seq <= last || !span_skip(&note, "\"") || !span_cut(&note, '"', &fingerprint) ||
            fingerprint.size != FINGERPRINT_DIGITS || !span_skip(&note, "]"))
            return false;
        memcpy(record.fingerprint, fingerprint.data, FINGERPRINT_DIGITS);
        vec_push(kept, record);
        last = record.seq;
    }
    return span_is(note, "]");
}

bool remnant_read_progress(struct history *history, const struct pruned *pruned,
                           struct head *progress, struct error *err)
{
    cleanup_query struct query query =
        query_start(&history->database, "SELECT seq, hash FROM pruning WHERE seq >= 0 AND seq < ?");
    query_bind_int(&query, pruned->through.seq);
    *progress = pruned->through;
    if (query_row(&query)) {
        struct span hash = query_bytes(&query, 1);
        *progress = (struct head){query_int(&query, 0)};
        memcpy(progress->hash, hash.data, MIN(hash.size, DIGEST_BYTES));
    }
    return query_done(&query, err);
}

bool remnant_save_progress(struct history *history, const struct pruned *pruned,
                           const struct head *progress, struct error *err)
{
    if (!database_run(&history->database, "DELETE FROM pruning", NULL, err))
        return false;
    cleanup_query struct query query =
        query_start(&history->database, "INSERT INTO pruning VALUES (?, ?)");
    query_bind_int(&query, progress->seq);
    query_bind_blob(&query, (struct span){(const char *)progress->hash, DIGEST_BYTES});
    return progress->seq >= pruned->through.seq || query_done(&query, err);
}
