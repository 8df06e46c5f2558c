/* The events at which one condition held, as rows in order of position, indexed by a key. */
#pragma once

#include "policy-lang/temporal/cell.h"

/* An event's place in the history. */
struct moment {
    int64_t position;
    int64_t time;
};

/* A row's `value_count` cells follow it. */
struct row {
    struct moment at;
    int64_t request;
};

static inline const struct cell *row_values(const struct row *row)
{
    return (const struct cell *)(row + 1);
}

/* Such a row is to be skipped: a later one of a `distinct` table has the same values. */
static inline bool row_superseded(const struct row *row)
{
    return row->request == INT64_MIN;
}

struct table_shape {
    size_t key_count;
    size_t value_count;
    int64_t horizon; /* older rows are dropped */
    size_t keep;     /* if not 0, so are all but this many of each key's rows */
    bool distinct;   /* so are superseded rows */
    bool summed;     /* running totals are kept of the value numbered `summand` */
    size_t summand;
};

/* The last event that could not be recorded. While it is in a window, that window is unknown. */
struct table_gap {
    struct row row; /* at position 0 if there has been none */
    char why[200];
};

/* All zeroes but `shape` is an empty table. */
struct table {
    struct table_shape shape;
    struct bucket **index;
    size_t index_size;
    size_t bucket_count;
    struct bucket *oldest; /* by when they were last added to */
    struct bucket *newest;
    /* If distinct, a row for each key and values, whose `request` is the number of their row here.
     */
    struct table *latest;
    struct table_gap *gap;
    bool in_trial;
    VEC(struct bucket *) tried;
};

/* Some consecutive rows of one key, oldest first. Adding to the table invalidates them. */
struct rows {
    const char *first;
    size_t count;
    size_t stride;
    bool all_counted; /* `superseded` is known, and no other two rows are alike */
    size_t superseded;
};

static inline const struct row *rows_at(struct rows rows, size_t i)
{
    return (const struct row *)(rows.first + i * rows.stride);
}

/* Leaves it empty and usable. */
void table_clear(struct table *table);

/* `cells` are the key and then the values. A key's rows must come in order. */
void table_add(struct table *table, const struct row *row, const struct cell *cells);
/* Adds a key with no values unless it is there. Returns whether it was new. */
bool table_add_new(struct table *table, const struct cell *key);
void table_set_gap(struct table *table, const struct row *row, const char *why);
/* Releases the keys whose rows are all past the horizon. */
void table_expire(struct table *table, int64_t now);

/* The rows of `key` from `from`, by both position and time, to `last_position`. */
struct rows table_find(struct table *table, const struct cell *key, struct moment from,
                       int64_t last_position, int64_t now);
__int128 table_sum(const struct table *table, struct rows rows);

/* During a trial nothing is dropped, and its end takes back the rows that it added. */
void table_begin_trial(struct table *table);
void table_end_trial(struct table *table);

void table_save(const struct table *table, int64_t now, struct buffer *out);
/* Into an empty table. Sets `reader->failed` on malformed input or a row later than `last`. */
void table_restore(struct table *table, struct reader *reader, struct moment last);
