#include "broker/history/monitor/checkpoint.h"

#include <stdio.h>
#include <sys/param.h>

enum {
    SMALLEST_PIECE = 256,
    CHANGES_PER_TURN = 1000, /* at the lock, for a writer that yields */
    YIELD_MICROSECONDS = 300,
    EXPIRED_PIECES_PER_SAVE = 32, /* are deleted, and as many more as were changed */
};

/* Against damage only. Each step is one to one, so no change within a word goes unseen. */
static uint64_t checksum(struct span bytes)
{
    uint64_t sum = bytes.size;
    for (size_t at = 0; at < bytes.size; at += sizeof sum) {
        uint64_t word = 0;
        if (bytes.size - at >= sizeof word)
            memcpy(&word, bytes.data + at, sizeof word);
        else
            memcpy(&word, bytes.data + at, bytes.size - at);
        sum = (sum ^ word) * 0x9E3779B97F4A7C15U;
        sum ^= sum >> 32;
    }
    return sum;
}

static bool read_piece(struct piece_store *store, struct piece_name name, struct buffer *out)
{
    struct checkpoint_set *set = ((struct checkpoint *)store)->set;
    set->resident++;
    cleanup_query struct query query =
        query_start(&set->history->database, "SELECT bytes FROM piece WHERE id = ?");
    query_bind_int(&query, name.id);
    struct span bytes = query_row(&query) ? query_bytes(&query, 0) : SPAN("");
    buffer_add(out, bytes.data, bytes.size);
    return bytes.size && checksum(bytes) == name.check;
}

/* After a failure SQLite may have ended the transaction, so nothing more is run. */
static void run(struct checkpoint_writer *writer, struct query *query)
{
    writer->failed = writer->failed || !query_done(query, writer->err);
}

static void count_change(struct checkpoint_writer *writer)
{
    if (++writer->changes % CHANGES_PER_TURN || !writer->yields || writer->failed)
        return;
    struct database *database = &writer->history->database;
    writer->failed = !database_commit(database, writer->err);
    usleep(YIELD_MICROSECONDS);
    writer->failed =
        writer->failed || !database_run(database, "BEGIN IMMEDIATE", NULL, writer->err);
}

static int64_t horizon_of(const struct checkpoint *checkpoint)
{
    return monitor_formula_horizon(checkpoint->set->monitor, checkpoint->formula);
}

static struct piece_name write_piece(struct piece_store *store, struct span bytes, int64_t expires)
{
    struct checkpoint *checkpoint = (struct checkpoint *)store;
    struct checkpoint_writer *writer = checkpoint->writer;
    struct database *database = &writer->history->database;
    count_change(writer);
    /* A process that catches up sees events as of a horizon ago. Rounding up leaves room for ids,
     * and puts the pieces of one save side by side. */
    const int64_t period = (int64_t)1 << 32; /* 72 minutes */
    int64_t first_id = (MAX(expires + horizon_of(checkpoint), 0) / period + 1) * period;
    cleanup_query struct query query = query_start(
        database, "INSERT INTO piece VALUES (coalesce((SELECT id + 1 FROM piece WHERE id >= ?1 AND"
                  " id < ?2 ORDER BY id DESC LIMIT 1), ?1), ?3)");
    query_bind_int(&query, first_id);
    query_bind_int(&query, first_id + period);
    query_bind_blob(&query, bytes);
    run(writer, &query);
    int64_t id = writer->failed ? 0 : sqlite3_last_insert_rowid(database->handle);
    vec_push(&writer->written, id);
    checkpoint->set->resident++;
    return (struct piece_name){id, checksum(bytes)};
}

static void retire_piece(struct piece_store *store, int64_t id)
{
    struct checkpoint *checkpoint = (struct checkpoint *)store;
    vec_push(&checkpoint->retired, id);
    checkpoint->set->retired++;
    checkpoint->set->resident--;
}

static void note_miss(struct piece_store *store)
{
    ((struct checkpoint *)store)->set->missed = true;
}

static void delete_pieces(struct checkpoint_writer *writer, const piece_ids *ids)
{
    VEC_EACH (id, ids) {
        count_change(writer);
        cleanup_query struct query query =
            query_start(&writer->history->database, "DELETE FROM piece WHERE id = ?");
        query_bind_int(&query, *id);
        run(writer, &query);
    }
}

static const char *hash_of(int64_t seq, struct span state, struct arena *arena)
{
    cleanup_buffer struct buffer both = {0};
    buffer_put_int(&both, seq);
    buffer_put_bytes(&both, state);
    return digest_hex(arena, buffer_span(&both), CHECKPOINT_DIGITS);
}

static struct query select_row(struct checkpoint *checkpoint)
{
    struct query query = query_start(&checkpoint->set->history->database,
                                     "SELECT hash, seq, state FROM checkpoint WHERE formula = ?");
    query_bind_text(&query, span_of(checkpoint->name));
    return query;
}

static void copy_hash(char out[CHECKPOINT_DIGITS + 1], struct span hash)
{
    snprintf(out, CHECKPOINT_DIGITS + 1, "%.*s", (int)MIN(hash.size, CHECKPOINT_DIGITS), hash.data);
}

bool checkpoint_open(struct checkpoint *checkpoint, struct checkpoint_set *set, size_t formula,
                     int64_t last, struct error *err)
{
    *checkpoint = (struct checkpoint){
        {read_piece, write_piece, retire_piece, note_miss, SMALLEST_PIECE}, set, formula};
    struct monitor *monitor = set->monitor;
    cleanup_arena struct arena arena = {0};
    snprintf(checkpoint->name, sizeof checkpoint->name, "%s%s",
             digest_hex(&arena, monitor_formula_key(monitor, formula), CHECKPOINT_DIGITS),
             set->counterfactual ? "?" : "");
    monitor_use_store(monitor, formula, &checkpoint->store);

    cleanup_query struct query query = select_row(checkpoint);
    if (!query_row(&query))
        return query_done(&query, err);
    copy_hash(checkpoint->hash, query_bytes(&query, 0));
    int64_t seq = query_int(&query, 1);
    struct span state = query_bytes(&query, 2);
    struct error ignored;
    if (seq <= last && string_equal(checkpoint->hash, hash_of(seq, state, &arena)) &&
        monitor_restore(monitor, formula, state, &ignored))
        checkpoint->seq = seq;
    return true;
}

void checkpoint_close(struct checkpoint *checkpoint)
{
    free(checkpoint->retired.items);
    if (!checkpoint->store.lost || checkpoint->set->history->database.damaged)
        return;
    cleanup_query struct query query =
        query_start(&checkpoint->set->history->database,
                    "DELETE FROM checkpoint WHERE formula = ? AND hash = ?");
    query_bind_text(&query, span_of(checkpoint->name));
    query_bind_text(&query, span_of(checkpoint->hash));
    query_row(&query);
}

static bool may_replace(struct checkpoint *checkpoint, struct checkpoint_writer *writer)
{
    cleanup_query struct query query = select_row(checkpoint);
    bool replaced = false;
    if (!writer->failed && query_row(&query)) {
        char stored[sizeof checkpoint->hash];
        copy_hash(stored, query_bytes(&query, 0));
        replaced = !string_equal(stored, checkpoint->hash);
    }
    run(writer, &query);
    checkpoint->set->outdated |= replaced;
    return !replaced && !writer->failed;
}

static void replace_row(struct checkpoint *checkpoint, struct span state,
                        struct checkpoint_writer *writer)
{
    const struct head *head = &checkpoint->set->history->head;
    cleanup_arena struct arena arena = {0};
    checkpoint->seq = head->seq;
    copy_hash(checkpoint->hash, span_of(hash_of(head->seq, state, &arena)));
    cleanup_query struct query query =
        query_start(&checkpoint->set->history->database,
                    "INSERT OR REPLACE INTO checkpoint VALUES (?, ?, ?, ?, ?)");
    query_bind_text(&query, span_of(checkpoint->name));
    query_bind_int(&query, head->seq);
    query_bind_int(&query, head->clock + horizon_of(checkpoint));
    query_bind_blob(&query, state);
    query_bind_text(&query, span_of(checkpoint->hash));
    run(writer, &query);
}

/* New pieces, then the row, then the end of the old pieces: it is whole at every commit. */
void checkpoint_save(struct checkpoint *checkpoint, struct checkpoint_writer *writer)
{
    if (checkpoint->store.lost || checkpoint->seq >= checkpoint->set->history->head.seq ||
        !may_replace(checkpoint, writer))
        return;
    cleanup_buffer struct buffer state = {0};
    checkpoint->writer = writer;
    writer->written.count = 0;
    monitor_save(checkpoint->set->monitor, checkpoint->formula, &state);
    checkpoint->writer = NULL;
    if (writer->yields && !may_replace(checkpoint, writer)) {
        delete_pieces(writer, &writer->written);
        return;
    }
    replace_row(checkpoint, buffer_span(&state), writer);
    delete_pieces(writer, &checkpoint->retired);
    checkpoint->set->retired -= checkpoint->retired.count;
    checkpoint->retired.count = 0;
}

bool checkpoint_writer_finish(struct checkpoint_writer *writer)
{
    free(writer->written.items);
    struct history *history = writer->history;
    cleanup_query struct query rows =
        query_start(&history->database, "DELETE FROM checkpoint WHERE expires < ?");
    query_bind_int(&rows, history->head.clock);
    run(writer, &rows);
    cleanup_query struct query pieces =
        query_start(&history->database,
                    "DELETE FROM piece WHERE id IN (SELECT id FROM piece WHERE id < ? LIMIT ?)");
    query_bind_int(&pieces, history->head.clock);
    size_t more = writer->yields ? MIN(writer->changes, CHANGES_PER_TURN) : writer->changes;
    query_bind_int(&pieces, EXPIRED_PIECES_PER_SAVE + (int64_t)more);
    run(writer, &pieces);
    return !writer->failed;
}
