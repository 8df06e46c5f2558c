#include "broker/audit/verify/chain.h"

#include <inttypes.h>

#include "broker/audit/verify/quick_digest.h"
#include "broker/audit/verify/read_ahead.h"
#include "broker/history/index/index.h"
#include "broker/history/seal/seals.h"

/* The last comes first, so that SQLite decodes the row's header at one go. */
#define COLUMNS "hash, seq, kind, clock, time, session, link, name, body, note"

enum {
    NUMBER_COLUMNS = 6,
    TEXT_COLUMNS = 3,
    COLUMN_COUNT = NUMBER_COLUMNS + TEXT_COLUMNS + 1,
    MOST_RENUMBERED = 100000,
};

struct row {
    struct record record;
    const unsigned char *hash; /* or NULL if a column has the wrong type */
};

/* A name that is stored as a blob would hash the same, and match no query. */
static struct row read_row(sqlite3_value **values)
{
    sqlite3_value *hash = *values++;
    bool is_typed = sqlite3_value_type(hash) == SQLITE_BLOB;
    int64_t numbers[NUMBER_COLUMNS];
    for (int i = 0; i < NUMBER_COLUMNS; i++, values++) {
        is_typed &= sqlite3_value_type(*values) == SQLITE_INTEGER;
        numbers[i] = sqlite3_value_int64(*values);
    }
    struct span bytes[TEXT_COLUMNS];
    for (int i = 0; i < TEXT_COLUMNS; i++, values++) {
        is_typed &= sqlite3_value_type(*values) == SQLITE_TEXT;
        bytes[i].size = sqlite3_value_bytes(*values);
        bytes[i].data = bytes[i].size ? sqlite3_value_blob(*values) : "";
    }
    is_typed &= sqlite3_value_bytes(hash) == DIGEST_BYTES && numbers[1] == (int)numbers[1];
    return (struct row){{numbers[0], (int)numbers[1], numbers[2], numbers[3], numbers[4],
                         numbers[5], bytes[0], bytes[1], bytes[2]},
                        is_typed ? sqlite3_value_blob(hash) : NULL};
}

/* That the bytes of some consecutive records have those hashes. */
struct claims {
    size_t count;
    int64_t last; /* of the records */
    struct buffer bytes[DIGESTS_AT_ONCE];
    unsigned char hashes[DIGESTS_AT_ONCE][DIGEST_BYTES];
};

/* A row with the wrong types claims zeroes, which nothing hashes to. */
static void claim_that_follows(struct claims *claims, const struct row *row,
                               const unsigned char previous[DIGEST_BYTES])
{
    static const unsigned char zeroes[DIGEST_BYTES];
    claims->last = row->record.seq;
    history_encode(&claims->bytes[claims->count], previous, &row->record);
    memcpy(claims->hashes[claims->count++], row->hash ?: zeroes, DIGEST_BYTES);
}

/* Empties them, and returns how many there were from the first false one on. */
static size_t test_claims(struct claims *claims)
{
    unsigned char hashes[DIGESTS_AT_ONCE][DIGEST_BYTES];
    size_t count = claims->count, proved = 0;
    claims->count = 0;
    quick_digest(claims->bytes, count, hashes);
    while (proved < count && !memcmp(hashes[proved], claims->hashes[proved], DIGEST_BYTES))
        proved++;
    return count - proved;
}

/* A walk over rows. SQLite hands them to a function in half the time that stepping takes. */
struct walk {
    bool (*wants_more)(struct walk *walk, const struct row *row);
    struct claims claims;
    int64_t seq; /* of the record that is expected next */
    unsigned char previous[DIGEST_BYTES];
    struct finding *finding;
    struct stretch *stretch;
    int64_t origin;
    bool needs_seal;
    int64_t sealed; /* no earlier than the latest seal */
    struct reach reach;
    struct index_check index;
    bool index_failed; /* to be read, as this says: */
    struct error *err;
};

static void walk_free(struct walk *walk)
{
    reach_close(&walk->reach);
    for (size_t i = 0; i < DIGESTS_AT_ONCE; i++)
        buffer_free(&walk->claims.bytes[i]);
}

static bool follows(struct walk *walk, const struct row *row)
{
    claim_that_follows(&walk->claims, row, walk->previous);
    return test_claims(&walk->claims) == 0;
}

static bool settle_claims(struct walk *walk)
{
    int64_t unproved = (int64_t)test_claims(&walk->claims);
    if (unproved) {
        int64_t seq = walk->claims.last - (unproved - 1);
        finding_add(walk->finding, FLAW_CHANGED, seq, seq, "record %" PRId64 " was changed", seq);
    }
    return !unproved;
}

static void on_row(sqlite3_context *context, int count, sqlite3_value **values)
{
    (void)count;
    struct walk *walk = sqlite3_user_data(context);
    const struct row row = read_row(values);
    sqlite3_result_int(context, !walk->wants_more(walk, &row));
}

/* `sql` is a WALK with one or two parameters. */
#define WALK(rows) "SELECT 1 FROM record WHERE " rows " AND ends_walk(" COLUMNS ") ORDER BY seq"
#define BY_SEQ WALK("seq BETWEEN ? AND ?")
static bool walk_rows(struct database *database, struct walk *walk, const char *sql, int64_t from,
                      int64_t to, struct error *err)
{
    if (sqlite3_create_function(database->handle, "ends_walk", COLUMN_COUNT,
                                SQLITE_UTF8 | SQLITE_DIRECTONLY, walk, on_row, NULL,
                                NULL) != SQLITE_OK)
        return database_fail(database, NULL, err);
    cleanup_query struct query query = query_start(database, sql);
    query_bind_int(&query, from);
    if (sqlite3_bind_parameter_count(query.statement) > 1)
        query_bind_int(&query, to);
    return query_done(&query, err);
}

static bool start_after(struct walk *walk, const struct row *row)
{
    if (row->hash)
        memcpy(walk->previous, row->hash, DIGEST_BYTES);
    walk->needs_seal = seal_must_follow(&row->record);
    return false;
}

/* Makes it expect the record `seq`. If the one before is flawed, another stretch says so. */
static bool walk_start(struct database *database, struct walk *walk, const struct origin *origin,
                       int64_t seq, struct error *err)
{
    walk->seq = seq;
    walk->origin = origin->seq;
    walk->sealed = seq - 1;
    memcpy(walk->previous, origin->hash, DIGEST_BYTES);
    walk->wants_more = start_after;
    return seq - 1 == origin->seq || walk_rows(database, walk, BY_SEQ, seq - 1, seq - 1, err);
}

static void add_removed(struct finding *finding, int64_t first, int64_t last, const char *more)
{
    if (first == last)
        finding_add(finding, FLAW_REMOVED, first, last, "record %" PRId64 " was removed%s", first,
                    more);
    else
        finding_add(finding, FLAW_REMOVED, first, last,
                    "records %" PRId64 " to %" PRId64 " were removed%s", first, last, more);
}

static void add_missing_seal(struct walk *walk)
{
    finding_add(walk->finding, FLAW_UNSEALED, walk->seq, walk->seq,
                "the seal that must follow record %" PRId64 " was removed", walk->seq - 1);
}

static bool check_indexed(struct walk *walk, const struct row *row)
{
    walk->index_failed = !reach_check(&walk->reach, &row->record, walk->err) ||
                         !index_check_record(&walk->index, &row->record, walk->err);
    return !walk->index_failed;
}

static bool finish_index(struct walk *walk)
{
    if (walk->index_failed || !reach_finish(&walk->reach, walk->err) ||
        !index_check_finish(&walk->index, walk->err))
        return false;
    walk->stretch->census = walk->reach.census;
    if (walk->index.hidden)
        finding_add(walk->finding, FLAW_SCHEMA, 0, 0,
                    "its index does not fit the records from %" PRId64
                    " on, so a filter could miss them",
                    walk->index.hidden);
    return true;
}

static bool check_row(struct walk *walk, const struct row *row)
{
    const struct record *record = &row->record;
    if (record->seq != walk->seq) {
        add_removed(walk->finding, walk->seq, record->seq - 1, "");
        return false;
    }
    claim_that_follows(&walk->claims, row, walk->previous);
    if (!row->hash || (walk->claims.count == DIGESTS_AT_ONCE && !settle_claims(walk)))
        return false;
    if (record->kind == RECORD_SEAL) {
        walk->sealed = record->seq;
    } else if (walk->needs_seal) {
        if (settle_claims(walk))
            add_missing_seal(walk);
        return false;
    }
    walk->needs_seal = seal_must_follow(record) || seal_is_overdue(record, walk->sealed);
    walk->stretch->sessions += record->kind == RECORD_SESSION_START;
    walk->stretch->finished_sessions += record->kind == RECORD_SESSION_END &&
                                        record->session > walk->origin &&
                                        !span_is(record->body, "{\"ending\":\"killed\"}");
    memcpy(walk->previous, row->hash, DIGEST_BYTES);
    return check_indexed(walk, row) && walk->seq++ < walk->stretch->last;
}

bool chain_check(struct database *database, const struct origin *origin, struct stretch *stretch,
                 struct error *err)
{
    CLEANUP(walk_free)
    struct walk walk = {.finding = &stretch->finding,
                        .stretch = stretch,
                        .reach = {database, &stretch->finding},
                        .index.writer.database = database,
                        .err = err};
    /* The pages that it reuses should stay in the processor's cache. */
    if (!database_run(database, "PRAGMA mmap_size = 0", NULL, err) ||
        !database_run(database, "PRAGMA cache_size = 48", NULL, err))
        return false;
    cleanup_read_ahead struct read_ahead *ahead = read_ahead_start(database);
    walk.wants_more = check_indexed; /* what a prune has kept */
    if (stretch->first == origin->seq + 1 &&
        !(walk_rows(database, &walk, BY_SEQ, 1, origin->seq, err) && !walk.index_failed &&
          reach_finish(&walk.reach, err)))
        return false;
    if (!walk_start(database, &walk, origin, stretch->first, err))
        return false;
    walk.wants_more = check_row;
    bool was_read = walk_rows(database, &walk, WALK("seq >= ?"), stretch->first, 0, err);
    settle_claims(&walk);
    if (!was_read || !finish_index(&walk)) {
        if (database->damaged)
            finding_add(walk.finding, FLAW_DAMAGED, walk.seq, walk.seq,
                        "record %" PRId64 " cannot be read: the file is damaged", walk.seq);
        return database->damaged;
    }
    if (walk.finding->first)
        return true;
    if (walk.seq <= stretch->last)
        add_removed(walk.finding, walk.seq, stretch->last, "");
    else if (stretch->ends_history && walk.needs_seal)
        add_missing_seal(&walk);
    return true;
}

static bool look_for_moved(struct walk *walk, const struct row *row)
{
    struct row moved = *row;
    moved.record.seq = walk->seq;
    if (!follows(walk, &moved))
        return true;
    *walk->finding = (struct finding){0};
    finding_add(walk->finding, FLAW_REORDERED, walk->seq, walk->seq,
                "record %" PRId64 " was moved: it now has the number %" PRId64, walk->seq,
                row->record.seq);
    return false;
}

/* The first row gives its hash, and the second would fit that under a higher number. */
static bool look_for_renumbered(struct walk *walk, const struct row *row)
{
    if (row->record.seq == walk->seq)
        return !start_after(walk, row);
    struct row earlier = *row;
    for (int64_t gone = 1; gone <= MOST_RENUMBERED / (1 + (int64_t)row->record.body.size / 1024);
         gone++) {
        earlier.record.seq++;
        if (follows(walk, &earlier)) {
            *walk->finding = (struct finding){0};
            add_removed(walk->finding, walk->seq, walk->seq + gone - 1,
                        ", and the later ones numbered again");
            break;
        }
    }
    return false;
}

bool chain_explain(struct history *history, const struct origin *origin, struct finding *finding,
                   struct error *err)
{
    if (finding->flaw != FLAW_CHANGED && finding->flaw != FLAW_REMOVED)
        return true;
    struct database *database = &history->database;
    CLEANUP(walk_free) struct walk walk = {.finding = finding};
    int64_t seq = finding->first;
    if (!walk_start(database, &walk, origin, seq, err))
        return false;
    /* The clock never goes back, which spares hashing most rows. */
    walk.wants_more = look_for_moved;
    if (!walk_rows(database, &walk,
                   WALK("seq > ?1 AND (seq - ?1 <= 100 OR clock <= (SELECT max(clock) FROM (SELECT "
                        "clock FROM record WHERE seq >= ?1 ORDER BY seq LIMIT ?2)))"),
                   seq, 2, err))
        return database->damaged;
    walk.wants_more = look_for_renumbered;
    return finding->flaw != FLAW_CHANGED || walk_rows(database, &walk, BY_SEQ, seq, seq + 1, err);
}
