#include "broker/audit/verify/reach.h"

#include <inttypes.h>

#include "broker/audit/verify/page_turns.h"
#include "broker/audit/verify/read_ahead.h"

/* As in data/tables.sql. */
#define MARKERS " FROM record INDEXED BY record_marker WHERE kind <= 4"
#define OUTCOMES " FROM record INDEXED BY record_outcome WHERE kind >= 7 AND seq - link > 1"

enum tree {
    TABLE,
    MARKER,
    OUTCOME,
};

static const struct {
    const char *name, *count, *find;
} trees[] = {
    [TABLE] = {"the table record", "SELECT count(*) FROM record NOT INDEXED"},
    /* Going forwards, SQLite stops at a kind above 4, wherever that has been put. */
    [MARKER] = {"the index record_marker",
                "SELECT max(count(*), (SELECT count(*)" MARKERS "))"
                " FROM (SELECT 1" MARKERS " ORDER BY kind DESC LIMIT -1)",
                "SELECT 1" MARKERS " AND seq = ? AND kind = ? AND name = ?"},
    [OUTCOME] = {"the index record_outcome", "SELECT count(*)" OUTCOMES,
                 "SELECT 1" OUTCOMES " AND seq = ? AND link = ?"},
};

static void add_hidden(struct reach *reach, enum tree tree, int64_t seq)
{
    finding_add(reach->finding, FLAW_DAMAGED, seq, seq,
                "record %" PRId64 " is hidden from a query that looks for it in %s", seq,
                trees[tree].name);
}

static bool find_entry(struct reach *reach, enum tree tree, const struct record *record,
                       struct error *err)
{
    cleanup_query struct query query = query_start(reach->database, trees[tree].find);
    query_bind_int(&query, record->seq);
    query_bind_int(&query, tree == MARKER ? record->kind : record->link);
    if (tree == MARKER)
        query_bind_text(&query, record->name);
    if (!query_row(&query))
        add_hidden(reach, tree, record->seq);
    page_has_turned();
    return query_done(&query, err);
}

/* Moving a blob's handle makes the same search as a query, with less to set up. But SQLite only
 * steps to the row after the handle's own. So callers find the later of two rows first, or close
 * the handle. */
static bool find_row(struct reach *reach, int64_t seq, struct error *err)
{
    int result = reach->blob ? sqlite3_blob_reopen(reach->blob, seq)
                             : sqlite3_blob_open(reach->database->handle, "main", "record", "name",
                                                 seq, false, &reach->blob);
    page_has_turned();
    if (result == SQLITE_OK)
        return true;
    if (result != SQLITE_ERROR)
        return database_fail(reach->database, NULL, err);
    add_hidden(reach, TABLE, seq);
    reach_close(reach);
    return true;
}

void reach_close(struct reach *reach)
{
    sqlite3_blob_close(take_pointer(&reach->blob));
}

bool reach_finish(struct reach *reach, struct error *err)
{
    reach_close(reach);
    bool searched = !reach->previous || find_row(reach, reach->previous, err);
    reach_close(reach);
    reach->previous = 0;
    return searched;
}

bool reach_check(struct reach *reach, const struct record *record, struct error *err)
{
    bool is_first = !reach->previous;
    if ((page_has_turned() || is_first) &&
        !(find_row(reach, record->seq, err) && (is_first || find_row(reach, reach->previous, err))))
        return false;
    if (is_first)
        reach_close(reach);
    reach->previous = record->seq;
    reach->census.entries[TABLE]++;
    bool is_marker = record->kind <= RECORD_SESSION_END;
    if (!is_marker && (record->kind < RECORD_RESPONSE || record->link >= record->seq - 1))
        return true;
    enum tree tree = is_marker ? MARKER : OUTCOME;
    reach->census.entries[tree]++;
    return find_entry(reach, tree, record, err);
}

static bool check_other_tables(struct database *database, struct finding *finding,
                               struct error *err)
{
    cleanup_query struct query query = query_start(
        database, "SELECT t.name FROM sqlite_master t, pragma_integrity_check(t.name) c"
                  " WHERE t.type = 'table' AND t.name != 'record' AND c.integrity_check != 'ok'");
    if (query_row(&query))
        finding_add(finding, FLAW_DAMAGED, 0, 0, "the pages of the table %.*s are inconsistent",
                    SPAN_ARG(query_bytes(&query, 0)));
    return query_done(&query, err);
}

bool reach_count(struct database *database, struct census *census, struct finding *finding,
                 struct error *err)
{
    cleanup_read_ahead struct read_ahead *ahead = read_ahead_start(database);
    for (size_t i = 0; i < COUNT_OF(trees); i++) {
        if (!database_run(database, trees[i].count, &census->entries[i], err))
            return false;
    }
    return check_other_tables(database, finding, err);
}

void census_add(struct census *sum, const struct census *more)
{
    for (size_t i = 0; i < COUNT_OF(trees); i++)
        sum->entries[i] += more->entries[i];
}

void census_compare(const struct census *counted, const struct census *found,
                    struct finding *finding)
{
    for (size_t i = 0; i < COUNT_OF(trees); i++) {
        if (counted->entries[i] != found->entries[i])
            finding_add(finding, FLAW_DAMAGED, 0, 0,
                        "%s has %" PRId64 " entries for %" PRId64 " records", trees[i].name,
                        counted->entries[i], found->entries[i]);
    }
}
