#include "broker/audit/verify/signatures.h"

#include <inttypes.h>
#include <sys/param.h>

#include "common/text/base64.h"

#define SEALS " FROM record WHERE kind <= 4 AND kind = -8 "

enum {
    MOST_SIGNERS = 10000
};

/* One key's seals. */
struct series {
    struct history *history;
    const struct origin *origin;
    struct span id;               /* as it is stored, which may be any bytes */
    const struct public_key *key; /* or NULL if it is not trusted */
    int64_t good;                 /* the latest that is proved, or where the chain begins */
    int64_t bad;                  /* one that is not the key's, or 0 */
};

/* Moves `good` or `bad` to that seal. */
static bool check_signature(struct series *series, int64_t seq, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    struct history *history = series->history;
    struct record record;
    bool is_first = seq - 1 == series->origin->seq;
    if (!history_get(history, seq, &record, &arena, err) ||
        (!is_first && !history_seek(history, seq - 1, err)))
        return false;
    struct seal seal;
    cleanup_buffer struct buffer statement = {0}, signature = {0};
    bool is_valid = seal_parse(&record, &seal) && base64_decode(&signature, seal.signature);
    if (is_valid) {
        seal_add_statement(&statement, history->identity, &record, seal.previous,
                           is_first ? series->origin->hash : history->head.hash);
        is_valid = public_key_signed(series->key, buffer_span(&statement), buffer_span(&signature));
    }
    *(is_valid ? &series->good : &series->bad) = seq;
    return true;
}

/* Each seal after `good` up to `last` names the one before it. So if one is good, all before it
 * are, and the first bad one can be found by halves. */
static bool check_run(struct series *series, int64_t last, struct error *err)
{
    if (!check_signature(series, last, err))
        return false;
    for (int64_t low = series->good; series->bad - low > 1;) {
        int64_t middle = low + (series->bad - low) / 2;
        cleanup_query struct query query = query_start(
            &series->history->database, "SELECT max(seq)" SEALS "AND name = ? AND seq <= ?");
        query_bind_text(&query, series->id);
        query_bind_int(&query, middle);
        int64_t seq = query_row(&query) ? query_int(&query, 0) : 0;
        if (!query_done(&query, err) || (seq > low && !check_signature(series, seq, err)))
            return false;
        if (series->bad > middle)
            low = middle;
    }
    return true;
}

static bool check_series(struct series *series, int64_t through, struct signer *signer,
                         struct error *err)
{
    cleanup_query struct query query = query_start(
        &series->history->database,
        "SELECT seq, link, body, hash" SEALS "AND name = ? AND seq > ? AND seq <= ? ORDER BY seq");
    query_bind_text(&query, series->id);
    query_bind_int(&query, series->origin->seq);
    query_bind_int(&query, through);
    int64_t latest = 0;
    cleanup_buffer struct buffer latest_hash = {0};
    while (!series->bad && query_row(&query)) {
        const struct record record = {query_int(&query, 0), .link = query_int(&query, 1),
                                      .name = series->id, .body = query_bytes(&query, 2)};
        struct seal seal;
        bool vouches = record.link == latest && seal_parse(&record, &seal) &&
                       span_equal(seal.previous, buffer_span(&latest_hash));
        if (series->key && latest && !vouches && !check_run(series, latest, err))
            return false;
        latest = record.seq;
        buffer_resize(&latest_hash, 0);
        base64_add(&latest_hash, query_bytes(&query, 3));
        signer->first = signer->first ?: latest;
        signer->seals++;
    }
    return query_done(&query, err) &&
           (!series->key || !latest || series->bad || check_run(series, latest, err));
}

static bool check_signer(struct series series, int64_t through, struct signer *signer,
                         struct verification *result, struct error *err)
{
    if (!check_series(&series, through, signer, err))
        return false;
    if (series.good > result->origin.seq)
        result->sealed_through = MAX(result->sealed_through, series.good);
    if (series.bad)
        finding_add(&result->finding, FLAW_REWRITTEN, series.good + 1, series.bad,
                    "records %" PRId64 " to %" PRId64 " are not what the key %s sealed: one or "
                    "more were changed, and the hashes made again",
                    series.good + 1, series.bad, signer->id);
    if (!series.key && signer->seals)
        finding_add(&result->finding, FLAW_UNKNOWN_KEY, signer->first, signer->first,
                    "record %" PRId64 " is a seal by the key %s, which is not trusted here. If it "
                    "is genuine, have its owner run `weir log key`, and give that with --key",
                    signer->first, signer->id);
    return true;
}

bool signatures_check(struct history *history, const struct keyring *ring, int64_t through,
                      struct verification *result, struct arena *arena, struct error *err)
{
    cleanup_query struct query ids = query_start(&history->database, "SELECT DISTINCT name" SEALS);
    cleanup_vec VEC(struct signer) signers = {0};
    for (int count = 1; query_row(&ids); count++) {
        if (count > MOST_SIGNERS) {
            finding_add(&result->finding, FLAW_UNKNOWN_KEY, 0, 0, "its seals name over %d keys",
                        MOST_SIGNERS);
            break;
        }
        const struct trusted_key *trusted = keyring_find(ring, query_bytes(&ids, 0));
        struct signer signer = {arena_span(arena, query_bytes(&ids, 0)),
                                trusted ? trusted->file : NULL};
        const struct series series = {history, &result->origin, query_bytes(&ids, 0),
                                      trusted ? &trusted->key : NULL, result->origin.seq};
        if (!check_signer(series, through, &signer, result, err))
            return false;
        if (signer.seals)
            vec_push(&signers, signer);
    }
    result->signers = arena_copy(arena, signers.items, signers.count, sizeof *signers.items);
    result->signer_count = signers.count;
    return query_done(&ids, err);
}
