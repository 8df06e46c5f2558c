/* `weir log --follow`: new actions as they come, and the ends of running ones. */
#include "broker/audit/shelf/watch.h"
#include "broker/cli/log/listing/listing.h"
#include "broker/cli/log/spool.h"
#include "broker/history/sessions.h"
#include "common/order.h"

struct follower {
    struct merge *merge;
    struct printer *printer;
    entry_vec open;  /* shown as running or held */
    entry_vec ended; /* their ends, not yet shown; the earliest is last */
};

static void follower_free(struct follower *follower)
{
    entries_free(&follower->open);
    entries_free(&follower->ended);
}

static bool has_open(const struct follower *follower, size_t history)
{
    VEC_EACH (shown, &follower->open) {
        if ((*shown)->history == history)
            return true;
    }
    return false;
}

static bool is_still_open(struct database *database, int64_t id, bool *is_open, struct error *err)
{
    cleanup_query struct query query = query_start(
        database, "SELECT 1 FROM actions WHERE id = ? AND state IN ('running', 'held')");
    query_bind_int(&query, id);
    *is_open = query_row(&query);
    return query_done(&query, err);
}

/* It asks after each, since a kill ends actions without a record. A held request that has had its
 * verdict is gone, and comes again under a new id. `database` is NULL if they are all gone. */
static bool find_ends(struct follower *follower, size_t history, struct database *database,
                      struct error *err)
{
    for (size_t i = follower->open.count; i--;) {
        struct log_entry **shown = &follower->open.items[i], *end = NULL;
        bool is_open = (*shown)->history != history;
        if (!is_open && database &&
            (!is_still_open(database, (*shown)->id, &is_open, err) ||
             (!is_open && !merge_find(follower->merge, history, (*shown)->id, &end, err))))
            return false;
        if (is_open)
            continue;
        free(*shown);
        vec_remove(&follower->open, shown);
        if (end) {
            end->time = *end->ended ? end->ended : end->time;
            vec_push(&follower->ended, end);
        }
    }
    return true;
}

static bool look_at(struct follower *follower, size_t history, struct error *err)
{
    struct merge *merge = follower->merge;
    struct strand *strand = merge_strand(merge, history);
    struct shelved *file = merge->shelf->histories.items[history];
    if (access(file->path, F_OK) < 0) { /* let go of its log, which the next one would inherit */
        shelf_put_away(merge->shelf, history);
        file->inode = 0;
    } else if (shelf_notice_replaced(merge->shelf, history)) {
        report("%s is now another history; following that from its start", file->path);
        strand->after = strand->last = 0;
        if (!find_ends(follower, history, NULL, err))
            return false;
    }
    cleanup_loan struct shelved *loan = NULL;
    if (!shelf_borrow(merge->shelf, history, &loan, err))
        return err->code == ENOENT || err->code == ENODATA;
    return merge_extend(merge, history, err) && sessions_show_killed(&loan->finder.database, err) &&
           find_ends(follower, history, &loan->finder.database, err);
}

static int order_latest_first(const void *first, const void *second)
{
    const struct log_entry *a = *(struct log_entry *const *)first,
                           *b = *(struct log_entry *const *)second;
    return strcmp(b->time, a->time) ?: ORDER(a->id, b->id);
}

/* Those up to `time`, or all if that is NULL. */
static bool print_ends(struct follower *follower, const char *time, struct error *err)
{
    entry_vec *ended = &follower->ended;
    while (ended->count && (!time || strcmp(ended->items[ended->count - 1]->time, time) <= 0)) {
        cleanup_free struct log_entry *end = ended->items[--ended->count];
        if (!printer_add(follower->printer, end, NULL, err))
            return false;
    }
    return true;
}

static bool print_news(struct follower *follower, struct error *err)
{
    if (follower->ended.count)
        qsort(follower->ended.items, follower->ended.count, sizeof *follower->ended.items,
              order_latest_first);
    for (;;) {
        cleanup_free struct log_entry *entry = NULL;
        if (!merge_next(follower->merge, &entry, err) ||
            !print_ends(follower, entry ? entry->time : NULL, err))
            return false;
        if (!entry)
            return printer_flush(err);
        if (!printer_add(follower->printer, entry, NULL, err))
            return false;
        if (entry->is_open)
            vec_push(&follower->open, take_pointer(&entry));
    }
}

bool listing_follow(struct merge *merge, struct printer *printer, struct error *err)
{
    CLEANUP(follower_free) struct follower follower = {merge, printer};
    cleanup_watch struct shelf_watch watch = watch_start(merge->shelf);
    while (print_news(&follower, err)) {
        if (!watch_wait(&watch, STDOUT_FILENO, follower.open.count, err))
            return false;
        end_if_unread();
        for (size_t i = 0; i < merge->shelf->histories.count; i++) {
            if ((watch_is_stirring(&watch, i) || has_open(&follower, i)) &&
                !look_at(&follower, i, err))
                return false;
        }
    }
    return false;
}
