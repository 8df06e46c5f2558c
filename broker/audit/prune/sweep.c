#include "broker/audit/prune/sweep.h"

#include <sys/param.h>

#include "broker/audit/prune/erase.h"
#include "broker/history/index/index.h"
#include "broker/history/sessions.h"

enum {
    RECORDS_PER_TURN = 500,
    BYTES_PER_TURN = 256 << 10,
    YIELD_MICROSECONDS = 500, /* a session that waits for the lock tries it more often than that */
    SETTLE_ATTEMPTS = 40,
    SETTLE_MICROSECONDS = 25000,
};

/* Each turn does this, since SQLite searches the list of free pages for every one that it moves. */
static bool give_back_pages(struct database *database, struct error *err)
{
    return database_run_script(database, "PRAGMA incremental_vacuum", err);
}

typedef bool turn(struct history *history, void *context, bool *is_done, struct error *err);

static bool take_turns(struct history *history, turn *take, void *context, struct error *err)
{
    struct database *database = &history->database;
    for (bool is_done = false; !is_done; usleep(YIELD_MICROSECONDS)) {
        if (!database_run(database, "BEGIN IMMEDIATE", NULL, err) ||
            !take(history, context, &is_done, err) || !give_back_pages(database, err) ||
            !database_commit(database, err)) {
            database_roll_back(database);
            return false;
        }
    }
    return true;
}

struct sweep {
    struct pruned pruned;
    kept_records kept;
};

/* Another process may have finished that prune, and recorded the next. */
static bool refresh(struct sweep *sweep, struct history *history, struct error *err)
{
    int64_t known = sweep->pruned.seq;
    if (!pruned_read(history, &sweep->pruned, NULL, err))
        return false;
    cleanup_arena struct arena arena = {0};
    struct record record;
    if (sweep->pruned.seq == known)
        return true;
    sweep->kept.count = 0;
    return history_get(history, sweep->pruned.seq, &record, &arena, err) &&
           (remnant_parse_note(record.note, &sweep->kept) ||
            database_fail(&history->database, "the record of a prune is malformed", err));
}

static bool find_end_of_turn(struct history *history, int64_t through, struct head *progress,
                             struct error *err)
{
    cleanup_query struct query query =
        query_start(&history->database, "SELECT seq, hash, length(body) + length(note) FROM record"
                                        " WHERE seq > ? AND seq <= ? ORDER BY seq");
    int64_t last = MIN(through, progress->seq + RECORDS_PER_TURN), bytes = 0;
    query_bind_int(&query, progress->seq);
    query_bind_int(&query, last);
    while (bytes < BYTES_PER_TURN && query_row(&query)) {
        struct span hash = query_bytes(&query, 1);
        if (query_int(&query, 0) != ++progress->seq || hash.size != DIGEST_BYTES)
            break;
        memcpy(progress->hash, hash.data, DIGEST_BYTES);
        bytes += query_int(&query, 2);
        if (progress->seq == last || bytes >= BYTES_PER_TURN)
            return true;
    }
    return query_done(&query, err) &&
           database_fail(&history->database, "a record that is being pruned is missing", err);
}

static bool delete_records(struct history *history, void *context, bool *is_done, struct error *err)
{
    struct sweep *sweep = context;
    struct head progress;
    if (!refresh(sweep, history, err) ||
        !remnant_read_progress(history, &sweep->pruned, &progress, err))
        return false;
    int64_t after = progress.seq, through = sweep->pruned.through.seq;
    *is_done = after == through;
    return *is_done || (find_end_of_turn(history, through, &progress, err) &&
                        erase_records(&history->database, &sweep->kept, after, progress.seq, err) &&
                        index_forget(&history->database, progress.seq, err) &&
                        remnant_save_progress(history, &sweep->pruned, &progress, err));
}

bool sweep_records(struct history *history, struct error *err)
{
    struct sweep sweep = {0};
    bool swept = take_turns(history, delete_records, &sweep, err);
    free(sweep.kept.items);
    return swept;
}

static bool has_running_session(struct history *history, bool *found, struct error *err)
{
    cleanup_query struct query query =
        query_start(&history->database, "SELECT seq FROM open_session");
    for (*found = false; !*found && query_row(&query);)
        *found = sessions_is_running(history, query_int(&query, 0));
    return query_done(&query, err);
}

static bool delete_expired(struct history *history, const char *sql, int64_t now, bool *is_done,
                           struct error *err)
{
    cleanup_query struct query query = query_start(&history->database, sql);
    query_bind_int(&query, now);
    if (!query_done(&query, err))
        return false;
    *is_done = *is_done && sqlite3_changes(history->database.handle) == 0;
    return true;
}

/* A running session would have to rebuild them before its next decision, so beside one, only what
 * has expired goes. */
static bool delete_checkpoints(struct history *history, void *context, bool *is_done,
                               struct error *err)
{
    (void)context;
    bool are_in_use;
    if (!has_running_session(history, &are_in_use, err))
        return false;
    int64_t now = are_in_use ? history->head.clock : INT64_MAX;
    *is_done = true;
    return delete_expired(history, "DELETE FROM checkpoint WHERE expires < ?", now, is_done, err) &&
           delete_expired(history,
                          "DELETE FROM piece WHERE id IN (SELECT id FROM piece WHERE id < ?"
                          " LIMIT 100)",
                          now, is_done, err);
}

bool sweep_checkpoints(struct history *history, struct error *err)
{
    return take_turns(history, delete_checkpoints, NULL, err);
}

bool sweep_settle(struct history *history)
{
    for (int attempts = 0; attempts < SETTLE_ATTEMPTS; attempts++) {
        if (database_empty_log(&history->database))
            return true;
        usleep(SETTLE_MICROSECONDS);
    }
    return false;
}
