#include "broker/audit/verify/verify.h"

#include <inttypes.h>

#include "broker/audit/verify/chain.h"
#include "broker/audit/verify/crew.h"
#include "broker/audit/verify/page_turns.h"
#include "broker/audit/verify/quick_digest.h"
#include "broker/audit/verify/schema.h"
#include "broker/audit/verify/signatures.h"

static bool check_start(struct history *history, struct verification *result, struct error *err)
{
    int64_t first;
    if (!database_run(&history->database, "SELECT coalesce(min(seq), 1) FROM record", &first, err))
        return false;
    if (first < 1)
        finding_add(&result->finding, FLAW_INSERTED, first, first,
                    "record %" PRId64 " was inserted: records count from 1", first);
    return history_load_identity(history, err) &&
           origin_find(history, &result->origin, &result->finding, err);
}

/* The list is derived from the records. It decides which sessions count as killed, and which a
 * prune spares. */
static bool check_open_sessions(struct history *history, struct finding *finding, struct error *err)
{
    cleanup_query struct query query = query_start(
        &history->database,
        "SELECT seq, max(is_listed) FROM (SELECT seq, 1 AS is_listed FROM open_session UNION ALL"
        " SELECT seq, 0 FROM record s WHERE kind <= 4 AND kind = 3 AND NOT EXISTS (SELECT 1 FROM"
        " record WHERE kind <= 4 AND kind = 4 AND name = s.name AND seq > s.seq))"
        " GROUP BY seq HAVING count(*) = 1");
    if (query_row(&query))
        finding_add(finding, FLAW_SCHEMA, 0, 0, "the list of open sessions %s record %" PRId64,
                    query_int(&query, 1) ? "wrongly has" : "lacks the one that starts at",
                    query_int(&query, 0));
    return query_done(&query, err);
}

static bool check_records(struct history *history, const struct keyring *ring,
                          struct crew_settings settings, struct verification *result,
                          struct arena *arena, struct error *err)
{
    struct finding in_chain = {0};
    if (!crew_check(history, settings, result, &in_chain, err) ||
        !chain_explain(history, &result->origin, &in_chain, err))
        return false;
    finding_merge(&result->finding, &in_chain);
    int64_t flawed = result->finding.first;
    int64_t through = flawed > 0 ? flawed - 1 : settings.last;
    return signatures_check(history, ring, through, result, arena, err);
}

static bool check(struct history *history, const char *path, const struct verify_request *request,
                  struct verification *result, struct arena *arena, struct error *err)
{
    cleanup_vec struct keyring ring = {0};
    page_turns_watch();
    struct crew_settings settings = {crew_allow_threads(), request->shows_progress};
    struct finding by_heads = {0};
    bool has_tables;
    /* The transaction's first read fixes what it sees. */
    if (!keyring_load(&ring, request->key_files, arena, err) || !quick_digest_load(err) ||
        !database_open_read_only(&history->database, path, err) ||
        !database_run(&history->database, "BEGIN", NULL, err) ||
        !schema_check(&history->database, &has_tables, &result->finding, err))
        return false;
    if (!has_tables)
        return true;
    if (!history_last_seq(history, &settings.last, err) || !check_start(history, result, err) ||
        !heads_check(history, request->heads, &result->origin, settings.last, &result->heads,
                     &by_heads, err) ||
        !check_records(history, &ring, settings, result, arena, err))
        return false;
    finding_merge(&result->finding, &by_heads);
    result->identity = arena_string(arena, history->identity);
    if (result->finding.flaw != FLAW_NONE)
        return true;
    bool found = check_open_sessions(history, &result->finding, err) &&
                 history_seek(history, settings.last, err);
    result->head = history->head;
    return found;
}

bool verify_history(const char *path, const struct verify_request *request,
                    struct verification *result, struct arena *arena, struct error *err)
{
    *result = (struct verification){0};
    struct history history = {.wal = -1};
    bool told = check(&history, path, request, result, arena, err);
    if (!told && history.database.damaged && err->code == EUCLEAN) {
        finding_add(&result->finding, FLAW_DAMAGED, 0, 0, "%s", err->message);
        told = true;
    }
    database_close(&history.database);
    return told;
}
