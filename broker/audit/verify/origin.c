#include "broker/audit/verify/origin.h"

#include <inttypes.h>

#include "broker/audit/verify/chain.h"
#include "broker/audit/verify/quick_digest.h"
#include "broker/history/remnant.h"

static void add_flaw(struct finding *finding, enum flaw flaw, int64_t seq, const char *what)
{
    finding_add(finding, flaw, seq, seq, "record %" PRId64 " %s", seq, what);
}

static bool check_kept(struct history *history, const kept_records *kept, int64_t through,
                       struct finding *finding, struct error *err)
{
    cleanup_query struct query query =
        query_start(&history->database, "SELECT seq FROM record WHERE seq BETWEEN 1 AND ?");
    query_bind_int(&query, through);
    for (size_t i = 0; !finding->flaw; i++) {
        int64_t found = query_row(&query) ? query_int(&query, 0) : INT64_MAX;
        int64_t listed =
            i < kept->count && kept->items[i].seq <= through ? kept->items[i].seq : INT64_MAX;
        struct kept_record stored;
        if (found < listed)
            add_flaw(finding, FLAW_INSERTED, found, "was inserted among those that were pruned");
        else if (found > listed)
            add_flaw(finding, FLAW_REMOVED, listed, "was removed, though a prune had kept it");
        else if (found == INT64_MAX)
            break;
        else if (!remnant_take(history, found, &stored, err))
            return false;
        else if (!string_equal(stored.fingerprint, kept->items[i].fingerprint))
            add_flaw(finding, FLAW_CHANGED, found, "was changed after a prune had kept it");
    }
    return query_done(&query, err);
}

/* Sets whether the record `seq` is there, and if so its hash as it is stored. */
static bool read_hash(struct history *history, int64_t seq, struct head *head, bool *found,
                      struct error *err)
{
    cleanup_query struct query query = query_start(
        &history->database, "SELECT hash FROM record WHERE seq = ? AND length(hash) = 32");
    query_bind_int(&query, seq);
    *head = (struct head){seq};
    *found = query_row(&query);
    if (*found)
        memcpy(head->hash, query_bytes(&query, 0).data, DIGEST_BYTES);
    return query_done(&query, err);
}

static void begin_after(struct origin *origin, const struct head *head)
{
    origin->seq = head->seq;
    memcpy(origin->hash, head->hash, DIGEST_BYTES);
}

/* All else rests on the prune's record, so the check begins there if that has been changed. */
static bool check_record(struct history *history, const struct record *record,
                         struct origin *origin, struct finding *finding, struct error *err)
{
    struct head before, own;
    bool has_before, has_own;
    if (!read_hash(history, record->seq - 1, &before, &has_before, err) ||
        !read_hash(history, record->seq, &own, &has_own, err))
        return false;
    if (!has_before ||
        (has_own && !memcmp(history_head_after(&before, record).hash, own.hash, DIGEST_BYTES)))
        return true;
    begin_after(origin, &before);
    add_flaw(finding, FLAW_CHANGED, record->seq,
             "tells what was pruned, and it or the hash before it was changed");
    return true;
}

/* A running session seals whatever it finds, so its seal could be made to follow a forged record.
 * One that names no session comes only after a record of the same process. */
static bool check_sealer(struct history *history, int64_t seq, struct finding *finding,
                         struct error *err)
{
    cleanup_query struct query query = query_start(
        &history->database, "SELECT 1 FROM record WHERE seq = ? AND +kind = -8 AND session <> 0");
    query_bind_int(&query, seq + 1);
    if (query_row(&query))
        add_flaw(finding, FLAW_INSERTED, seq, "tells of a prune, but no prune sealed it");
    return query_done(&query, err);
}

/* Those that an unfinished prune has yet to come to must lead to the hash that it recorded. */
static bool check_unswept(struct history *history, const struct head *progress,
                          const struct head *through, struct finding *finding, struct error *err)
{
    struct origin start;
    begin_after(&start, progress);
    struct stretch stretch = {.first = progress->seq + 1, .last = through->seq};
    struct head last;
    bool has_last;
    if (!quick_digest_load(err) || !chain_check(&history->database, &start, &stretch, err) ||
        !read_hash(history, through->seq, &last, &has_last, err))
        return false;
    finding_merge(finding, &stretch.finding);
    if (!stretch.finding.flaw && memcmp(last.hash, through->hash, DIGEST_BYTES) != 0)
        finding_add(finding, FLAW_REWRITTEN, stretch.first, stretch.last,
                    "records %" PRId64 " to %" PRId64 " are not those that a prune began to drop",
                    stretch.first, stretch.last);
    return true;
}

bool origin_find(struct history *history, struct origin *origin, struct finding *finding,
                 struct error *err)
{
    *origin = (struct origin){0};
    if (!history_find_marker(history, RECORD_PRUNED, PRUNED_NAME, &origin->pruned_by, err))
        return false;
    if (!origin->pruned_by)
        return true;
    cleanup_arena struct arena arena = {0};
    cleanup_vec kept_records kept = {0};
    struct finding own = {0};
    struct record record;
    struct pruned pruned;
    struct head progress;
    if (!history_get(history, origin->pruned_by, &record, &arena, err) ||
        !check_record(history, &record, origin, &own, err))
        return false;
    if (!own.flaw &&
        !(pruned_parse(&record, &pruned, &arena) && remnant_parse_note(record.note, &kept))) {
        origin->seq = record.seq;
        add_flaw(&own, FLAW_CHANGED, record.seq, "tells what was pruned, and is malformed");
    }
    if (!own.flaw) {
        if (!remnant_read_progress(history, &pruned, &progress, err))
            return false;
        begin_after(origin, &pruned.through);
        origin->is_unfinished = progress.seq < pruned.through.seq;
        if (!check_kept(history, &kept, progress.seq, &own, err) ||
            (origin->is_unfinished &&
             !check_unswept(history, &progress, &pruned.through, &own, err)))
            return false;
    }
    finding_merge(finding, &own);
    return check_sealer(history, record.seq, finding, err);
}
