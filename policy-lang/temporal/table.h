/* The events at which one condition held, as rows in order of position, indexed by a key. */
#pragma once

#include "policy-lang/temporal/piece.h"

enum {
    TABLE_MOST_CELLS = 65 /* in a key and its values together */
};

/* The last event that could not be recorded. While it is in a window, that window is unknown. */
struct table_gap {
    struct row row; /* at position 0 if there has been none */
    char why[200];
};

/* All zeroes but `shape` is an empty table. */
struct table {
    union {
        struct table_shape shape;
        struct pieces pieces;
    };
    struct link root;
    uint64_t seed;   /* of its hashes */
    uint64_t swept;  /* the hash at which the next search for expired keys begins */
    uint64_t serial; /* of its latest row */
    /* If distinct, a row for each key and values, whose `request` is their row's serial number. */
    struct table *latest;
    struct table_gap *gap;
    bool in_trial;
    struct table *tried; /* the rows of the trial, if any */
};

struct row_range {
    struct table *table;
    struct link *series;
    size_t count;
    size_t after; /* the number of rows that follow it in the series */
};

/* Some consecutive rows of one key, oldest first. Adding to the table invalidates them. */
struct rows {
    size_t count;
    struct totals totals; /* in which a trial's repeat of a distinct table's row counts once */
    struct row_range kept;
    struct row_range tried;
};

const struct row *rows_at(struct rows rows, size_t i);
/* Also sets how many of the rows before it can be had by row_before, which is quicker. */
const struct row *rows_seek(const struct rows *rows, size_t i, size_t *adjacent);

static inline const struct row *row_before(const struct table_shape *shape, const struct row *row)
{
    return (const struct row *)((const char *)row - row_size(shape));
}

/* Leaves it empty and usable. */
void table_clear(struct table *table);

/* `cells` are the key and then the values. Rows must come in order. */
void table_add(struct table *table, const struct row *row, const struct cell *cells);
/* For a table that is only a set of keys: adds one unless it is there, and says if it was new. */
bool table_add_new(struct table *table, const struct cell *key);
void table_set_gap(struct table *table, const struct row *row, const char *why);
/* Releases some of the keys whose rows are all past the horizon, in a bounded time. */
void table_expire(struct table *table, int64_t now);

/* The rows of `key` from `from`, by both position and time, to `last_position`. */
struct rows table_find(struct table *table, const struct cell *key, struct moment from,
                       int64_t last_position, int64_t now);

/* During a trial nothing is dropped, and its end takes back the rows that it added. */
void table_begin_trial(struct table *table);
void table_end_trial(struct table *table);

void table_use_store(struct table *table, struct piece_store *store);
void table_shed(struct table *table);
void table_save(struct table *table, int64_t now, struct buffer *out);
/* Into an empty table. Sets `reader->failed` on malformed input. */
void table_restore(struct table *table, struct reader *reader);
