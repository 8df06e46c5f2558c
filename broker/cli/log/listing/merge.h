/* Reads a selection from every history of a shelf as one sequence: each history in its own order,
 * and between them by time. It reads in batches, and holds no transaction in between. */
#pragma once

#include "broker/audit/shelf/shelf.h"
#include "broker/cli/log/listing/entry.h"

/* What is left to read of one history. */
struct strand {
    struct selection selection; /* with this history's sessions */
    struct arena arena;         /* of those */
    int64_t after, last;        /* ids */
    entry_vec batch;            /* the next is at its end */
};

/* Set the first three members. */
struct merge {
    struct shelf *shelf;
    const struct selection *typed;
    bool as_json;
    VEC(struct strand) strands; /* in the shelf's order */
};

/* It starts empty, and lasts until another is added. */
struct strand *merge_strand(struct merge *merge, size_t history);
/* Takes in what a history has gained since it was last extended. */
bool merge_extend(struct merge *merge, size_t history, struct error *err) MUST_CHECK;
/* Leaves only the latest `count` actions to be read, and tells whether there were more. */
bool merge_keep_latest(struct merge *merge, int64_t count, bool *were_more,
                       struct error *err) MUST_CHECK;
/* The caller frees `*entry`, which is NULL at the end. */
bool merge_next(struct merge *merge, struct log_entry **entry, struct error *err) MUST_CHECK;
/* Any action, whatever the selection. `*entry` is NULL if there is none with that id. */
bool merge_find(struct merge *merge, size_t history, int64_t id, struct log_entry **entry,
                struct error *err) MUST_CHECK;
void merge_free(struct merge *merge);
#define cleanup_merge CLEANUP(merge_free)
