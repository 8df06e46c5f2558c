/* A table is a tree of small pieces, so that no change moves much memory and a checkpoint can be
 * read and written a piece at a time. Its upper part finds a key by its hash (table.c), and under
 * each key is the series of its rows (series.c). */
#pragma once

#include "policy-lang/policy.h"
#include "policy-lang/temporal/cell.h"

/* An event's place in the history. */
struct moment {
    int64_t position;
    int64_t time;
};

static inline bool moment_before(struct moment moment, struct moment other)
{
    return moment.position < other.position || moment.time < other.time;
}

/* Whether it leaves room for the arithmetic of windows. */
static inline bool moment_in_range(struct moment moment)
{
    const int64_t far = INT64_MAX / 2;
    return moment.position >= 0 && moment.position <= far && moment.time >= -far &&
           moment.time <= far;
}

/* A row's `value_count` cells follow it, and then, in a distinct table, its serial number. */
struct row {
    struct moment at;
    int64_t request;
};

static inline const struct cell *row_values(const struct row *row)
{
    return (const struct cell *)(row + 1);
}

struct table_shape {
    size_t key_count;
    size_t value_count;
    int64_t horizon; /* older rows are dropped */
    size_t keep;     /* if not 0, so are all but this many of each key's rows */
    bool distinct;   /* so is a row whose key and values a later one repeats */
    bool summed;     /* totals are kept of the value numbered `summand` */
    size_t summand;
};

/* Of some rows. They wrap round, so a difference of two is exact. */
struct totals {
    uint64_t count;
    unsigned __int128 sum;
} __attribute__((packed, aligned(8)));

static inline struct totals totals_plus(struct totals a, struct totals b)
{
    return (struct totals){a.count + b.count, a.sum + b.sum};
}

static inline struct totals totals_minus(struct totals a, struct totals b)
{
    return (struct totals){a.count - b.count, a.sum - b.sum};
}

/* A piece's level says what its items are. The pieces under it have lower levels. */
enum {
    LEVEL_ROWS = 0,  /* rows; above this, links to consecutive parts of a series */
    LEVEL_KEYS = 15, /* links to series, each followed by its key; above this, BRANCHES links */
    LEVEL_TABLE = 32 /* above every piece */
};

enum {
    BRANCH_BITS = 4,
    BRANCHES = 1 << BRANCH_BITS,
};

struct piece {
    uint32_t count;
    uint32_t capacity;
    uint32_t item_size;
    uint32_t level;
    char items[];
};

/* A piece, and enough about all that is under it to answer most questions without reading it. All
 * zeroes links to nothing. */
struct link {
    struct piece *piece;    /* NULL until it has been read */
    struct moment newest;   /* no row is later */
    struct piece_name name; /* its id is 0 unless the store has the piece as it now is */
    struct totals totals;   /* within a series */
    int64_t serial;         /* within a series of a distinct table: no row's is greater */
    uint32_t above;         /* until it has been read, the level of the piece that named it */
};

/* What all the pieces of one table share. */
struct pieces {
    struct table_shape shape;
    struct piece_store *store; /* or NULL */
    VEC(struct piece *) dropped;
};

static inline void *piece_item(struct piece *piece, size_t i)
{
    return piece->items + i * piece->item_size;
}

static inline struct link *piece_link(struct piece *piece, size_t i)
{
    return piece_item(piece, i);
}

static inline bool link_is_empty(const struct link *link)
{
    return !link->piece && !link->name.id;
}

static inline size_t row_size(const struct table_shape *shape)
{
    return sizeof(struct row) + shape->value_count * sizeof(struct cell) +
           (shape->distinct ? sizeof(int64_t) : 0);
}

static inline int64_t row_serial(const struct table_shape *shape, const struct row *row)
{
    return shape->distinct ? *(const int64_t *)(row_values(row) + shape->value_count) : 0;
}

static inline struct totals row_totals(const struct table_shape *shape, const struct row *row)
{
    return (struct totals){1, shape->summed ? row_values(row)[shape->summand].number : 0};
}

/* With no items, unless it has BRANCHES. */
struct piece *piece_new(const struct pieces *pieces, uint32_t level);
/* These two may move the piece. The new last item is not cleared. */
void *piece_append(struct link *link);
void piece_remove(struct link *link, size_t first, size_t count);

/* If the store fails, it is marked as `lost` and the piece is taken to have no items. */
void link_read(struct pieces *pieces, struct link *link);

/* The link must not be empty. */
static inline struct piece *link_open(struct pieces *pieces, struct link *link)
{
    if (!link->piece)
        link_read(pieces, link);
    return link->piece;
}

/* Call before changing the piece or anything under it. */
struct piece *link_change(struct pieces *pieces, struct link *link);
/* Empties the link. The memory under it is left for pieces_release, since there may be much. */
void link_drop(struct pieces *pieces, struct link *link);
/* Frees at most so many dropped pieces. */
void pieces_release(struct pieces *pieces, size_t most);
/* Frees the pieces that the store has, but for the top branches, through which every key goes. */
void link_shed(struct pieces *pieces, struct link *root);

/* Writes the changed pieces to the store, but for small ones, which go within the piece above or
 * in `out`. Keys with no row from the time `cutoff` on are left out. */
void link_save(struct pieces *pieces, struct link *root, int64_t cutoff, struct buffer *out);
void link_restore(struct pieces *pieces, struct link *root, struct reader *reader);
