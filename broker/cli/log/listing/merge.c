#include "broker/cli/log/listing/merge.h"

#include <sys/param.h>

#include "common/order.h"

enum {
    BATCH_ROWS = 4096, /* these two are shared among the histories */
    BATCH_BYTES = 8 << 20,
    FEWEST_ROWS = 64,
};

struct strand *merge_strand(struct merge *merge, size_t history)
{
    while (merge->strands.count <= history)
        vec_push(&merge->strands, (struct strand){0});
    return &merge->strands.items[history];
}

bool merge_extend(struct merge *merge, size_t history, struct error *err)
{
    struct strand *strand = merge_strand(merge, history);
    cleanup_loan struct shelved *loan = NULL;
    int64_t known = strand->last;
    if (!shelf_borrow(merge->shelf, history, &loan, err) ||
        !finder_last(&loan->finder, &strand->last, err))
        return false;
    if (strand->last == known)
        return true;
    arena_free(&strand->arena);
    strand->selection = *merge->typed;
    return selection_resolve(&strand->selection, &loan->finder.database, &strand->arena, err);
}

struct filling {
    struct database *database;
    struct strand *strand;
    bool as_json;
    size_t room; /* in bytes */
};

/* Fails, with no error, to end the walk once there is no room. */
static bool add_action(sqlite3_stmt *row, void *context, struct error *err)
{
    (void)err;
    struct filling *filling = context;
    struct log_entry *entry = entry_of_action(filling->database, row, filling->as_json);
    vec_push(&filling->strand->batch, entry);
    filling->room -= MIN(entry->size, filling->room);
    return filling->room;
}

static bool is_listed(const char *name, struct string_list names)
{
    return !names.count || list_contains(&names, name);
}

/* A hit has a time, a session and an agent, so any other filter leaves it out. */
static bool add_hits(struct strand *strand, struct database *database, int64_t last,
                     struct error *err)
{
    const struct selection *only = &strand->selection;
    if (only->actions.count || only->verdicts.count || only->rules.count || only->text)
        return true;
    cleanup_query struct query query = entry_query_hits(database);
    query_bind_int(&query, strand->after + 1);
    query_bind_int(&query, last);
    query_bind_int(&query, only->since);
    query_bind_int(&query, only->until ?: INT64_MAX);
    while (query_row(&query)) {
        cleanup_free struct log_entry *hit = entry_of_hit(&query);
        if (is_listed(hit->session, only->sessions) && is_listed(hit->agent, only->agents))
            vec_push(&strand->batch, take_pointer(&hit));
    }
    return query_done(&query, err);
}

static int order_rising(const void *first, const void *second)
{
    int64_t a = (*(struct log_entry *const *)first)->id,
            b = (*(struct log_entry *const *)second)->id;
    return ORDER(a, b);
}

static int order_falling(const void *first, const void *second)
{
    return order_rising(second, first);
}

/* Reads up to `most` actions from one end of the strand. Hits come only going forward. */
static bool fill(struct merge *merge, size_t history, bool newest_first, int64_t most,
                 struct error *err)
{
    struct strand *strand = &merge->strands.items[history];
    cleanup_loan struct shelved *loan = NULL;
    if (!shelf_borrow(merge->shelf, history, &loan, err))
        return false;
    most = MIN(most, MAX(BATCH_ROWS / (int64_t)merge->strands.count, FEWEST_ROWS));
    struct filling filling = {&loan->finder.database, strand, merge->as_json,
                              1 + BATCH_BYTES / merge->strands.count};
    struct page page = {strand->after, strand->last + 1, most, newest_first};
    if (!finder_walk(&loan->finder, &strand->selection, page, add_action, &filling, err) &&
        filling.room)
        return false;

    entry_vec *batch = &strand->batch;
    bool is_full = !filling.room || (int64_t)batch->count == most;
    if (newest_first) {
        strand->last = is_full ? batch->items[batch->count - 1]->id - 1 : strand->after;
    } else {
        int64_t reached = is_full ? batch->items[batch->count - 1]->id : strand->last;
        if (!merge->as_json && !add_hits(strand, filling.database, reached, err))
            return false;
        strand->after = reached;
    }
    VEC_EACH (entry, batch)
        (*entry)->history = history;
    if (batch->count)
        qsort(batch->items, batch->count, sizeof *batch->items,
              newest_first ? order_rising : order_falling);
    return true;
}

static bool take(struct merge *merge, bool newest_first, int64_t most, struct log_entry **entry,
                 struct error *err)
{
    entry_vec *best = NULL;
    for (size_t i = 0; i < merge->strands.count; i++) {
        struct strand *strand = &merge->strands.items[i];
        entry_vec *batch = &strand->batch;
        if (!batch->count && strand->after < strand->last &&
            !fill(merge, i, newest_first, most, err))
            return false;
        if (batch->count &&
            (!best || newest_first == (strcmp(batch->items[batch->count - 1]->time,
                                              best->items[best->count - 1]->time) >= 0)))
            best = batch;
    }
    *entry = best ? best->items[--best->count] : NULL;
    return true;
}

bool merge_next(struct merge *merge, struct log_entry **entry, struct error *err)
{
    return take(merge, false, INT64_MAX, entry, err);
}

/* It finds only where each history's share begins, so that any count takes little memory. */
bool merge_keep_latest(struct merge *merge, int64_t count, bool *were_more, struct error *err)
{
    cleanup_vec VEC(struct strand) kept = {0};
    VEC_EACH (strand, &merge->strands)
        vec_push(&kept, (struct strand){.after = strand->last, .last = strand->last});
    *were_more = false;
    for (int64_t left = MIN(count, INT64_MAX - 1); left >= 0 && kept.items; left--) {
        cleanup_free struct log_entry *entry = NULL;
        if (!take(merge, true, left + 1, &entry, err))
            return false;
        if (!entry)
            break;
        if (!(*were_more = left == 0))
            kept.items[entry->history].after = entry->id - 1;
    }
    for (size_t i = 0; i < kept.count; i++) {
        struct strand *strand = &merge->strands.items[i];
        entries_free(&strand->batch);
        strand->after = kept.items[i].after;
        strand->last = kept.items[i].last;
    }
    return true;
}

bool merge_find(struct merge *merge, size_t history, int64_t id, struct log_entry **entry,
                struct error *err)
{
    cleanup_loan struct shelved *loan = NULL;
    if (!shelf_borrow(merge->shelf, history, &loan, err) ||
        !entry_find(&loan->finder.database, id, merge->as_json, entry, err))
        return false;
    if (*entry)
        (*entry)->history = history;
    return true;
}

void merge_free(struct merge *merge)
{
    VEC_EACH (strand, &merge->strands) {
        entries_free(&strand->batch);
        arena_free(&strand->arena);
    }
    free(merge->strands.items);
}
