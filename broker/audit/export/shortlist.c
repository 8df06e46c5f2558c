#include "broker/audit/export/shortlist.h"

#include "common/order.h"

#include <sys/param.h>

enum {
    ACTIONS_AT_ONCE = 2048
};

/* Holds, prompts, answers, revocations and limits. */
#define ASIDES "kind IN (-1, -3, -4, -6, -7)"

/* The first is quick for a whole history, and the second for its latest records. */
static const char all_asides[] = "SELECT seq FROM record INDEXED BY record_marker WHERE kind <= 4"
                                 " AND " ASIDES " AND seq > ?1 AND seq <= ?2 ORDER BY +seq";
static const char asides_and_late_outcomes[] =
    "SELECT seq FROM record NOT INDEXED WHERE seq > ?1 AND seq <= ?2"
    " AND (" ASIDES " OR kind >= 7 AND link <= ?1) ORDER BY seq";
static const char outcomes[] =
    "SELECT seq FROM record WHERE seq = ?1 + 1 AND +kind >= 7 AND +link = ?1 AND seq <= ?2"
    " UNION ALL SELECT seq FROM record INDEXED BY record_outcome"
    " WHERE kind >= 7 AND seq - link > 1 AND link = ?1 AND seq <= ?2";

static bool collect(const struct shortlist *list, const char *sql, int64_t seq, seq_vec *seqs,
                    struct error *err)
{
    cleanup_query struct query query = query_start(&list->finder->database, sql);
    query_bind_int(&query, seq);
    query_bind_int(&query, list->last);
    while (query_row(&query))
        vec_push(seqs, query_int(&query, 0));
    return query_done(&query, err);
}

static bool note_action(sqlite3_stmt *row, void *seqs, struct error *err)
{
    (void)err;
    vec_push((seq_vec *)seqs, sqlite3_column_int64(row, 0));
    return true;
}

/* The least that is greater than `after`, or INT64_MAX. */
static int64_t first_after(const seq_vec *seqs, int64_t after)
{
    size_t low = LOWER_BOUND(i, seqs->count, seqs->items[i] <= after);
    return low < seqs->count ? seqs->items[low] : INT64_MAX;
}

/* Drops what is certain up to `after`, and takes in the next actions. */
static bool extend(struct shortlist *list, int64_t after, struct error *err)
{
    seq_vec *certain = &list->certain;
    size_t kept = 0;
    VEC_EACH (seq, certain) {
        if (*seq > after)
            certain->items[kept++] = *seq;
    }
    certain->count = kept;
    if (!finder_walk(list->finder, list->selection,
                     (struct page){list->through, list->last + 1, ACTIONS_AT_ONCE}, note_action,
                     certain, err))
        return false;
    size_t end = certain->count;
    list->after = after;
    list->through = end - kept == ACTIONS_AT_ONCE ? certain->items[end - 1] : list->last;
    for (size_t i = kept; i < end; i++) {
        if (!collect(list, outcomes, certain->items[i], certain, err))
            return false;
    }
    if (certain->count)
        qsort(certain->items, certain->count, sizeof *certain->items, order_ids_at);
    return true;
}

bool shortlist_next(struct shortlist *list, int64_t after, struct listed *next, struct error *err)
{
    if (!list->has_started || after < list->after) {
        list->has_started = true;
        list->after = list->through = after;
        list->certain.count = list->possible.count = 0;
        if (!collect(list, after ? asides_and_late_outcomes : all_asides, after, &list->possible,
                     err))
            return false;
    }
    if (after >= list->through && list->through < list->last && !extend(list, after, err))
        return false;
    int64_t certain = first_after(&list->certain, after);
    int64_t seq = MIN(certain, first_after(&list->possible, after));
    *next = (struct listed){seq <= list->last ? seq : 0, seq == certain};
    return true;
}

bool shortlist_has(const struct shortlist *list, int64_t action, bool *has, struct error *err)
{
    cleanup_vec seq_vec found = {0};
    bool is_read =
        !action || finder_walk(list->finder, list->selection, (struct page){action - 1, action + 1},
                               note_action, &found, err);
    *has = found.count;
    return is_read;
}

void shortlist_free(struct shortlist *list)
{
    free(list->certain.items);
    free(list->possible.items);
}
