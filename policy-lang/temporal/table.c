#include "policy-lang/temporal/table.h"

#include <stdio.h>
#include <sys/param.h>

#include "common/text/text.h"
#include "policy-lang/temporal/series.h"

enum {
    MOST_KEYS = 16, /* in a piece */
    /* What one call does towards freeing memory. Adding a row never takes more than it frees. */
    RELEASED_PER_ROW = 2,
    RELEASED_PER_SWEEP = 32,
    PATHS_PER_SWEEP = 8,
};

union any_row {
    struct row row;
    char bytes[sizeof(struct row) + TABLE_MOST_CELLS * sizeof(struct cell) + sizeof(int64_t)];
};

static const struct cell *key_of(const struct link *series)
{
    return (const struct cell *)(series + 1);
}

static uint64_t hash_key(const struct table *table, const struct cell *key)
{
    uint64_t hash = table->seed;
    for (size_t at = 0; at < table->shape.key_count * sizeof *key; at += 2 * sizeof hash) {
        uint64_t words[2];
        memcpy(words, (const char *)key + at, sizeof words);
        unsigned __int128 product =
            (unsigned __int128)(words[0] ^ hash) * (words[1] ^ ~table->seed);
        hash = (uint64_t)product ^ (uint64_t)(product >> 64);
    }
    return hash;
}

/* Takes the hash's next digit. It reads nothing of the piece, which may be far from the cache. */
static struct link *take_branch(struct piece *piece, uint64_t *hash)
{
    struct link *link = (struct link *)piece->items + *hash % BRANCHES;
    *hash >>= BRANCH_BITS;
    return link;
}

static struct link *series_in(const struct table *table, struct piece *keys, const struct cell *key)
{
    for (size_t i = 0; i < keys->count; i++)
        __builtin_prefetch(key_of(piece_link(keys, i)));
    for (size_t i = 0; i < keys->count; i++)
        if (cells_equal(key_of(piece_link(keys, i)), key, table->shape.key_count))
            return piece_link(keys, i);
    return NULL;
}

static bool has_rows_from(const struct link *link, struct moment from)
{
    return !link_is_empty(link) && !moment_before(link->newest, from);
}

/* NULL unless the key has a row from `from` on. So a piece that has expired is never read. */
static struct link *find_series(struct table *table, const struct cell *key, struct moment from)
{
    uint64_t hash = hash_key(table, key);
    for (struct link *link = &table->root; has_rows_from(link, from);) {
        struct piece *piece = link_open(&table->pieces, link);
        if (piece->level == LEVEL_KEYS) {
            link = series_in(table, piece, key);
            return link && has_rows_from(link, from) ? link : NULL;
        }
        link = take_branch(piece, &hash);
    }
    return NULL;
}

static void drop_if_expired(struct table *table, struct link *link, int64_t cutoff)
{
    if (link->newest.time < cutoff)
        link_drop(&table->pieces, link);
}

static void drop_expired_keys(struct table *table, struct link *keys, int64_t cutoff)
{
    for (size_t i = keys->piece->count; i-- > 0;) {
        if (piece_link(keys->piece, i)->newest.time < cutoff) {
            link_drop(&table->pieces, piece_link(keys->piece, i));
            piece_remove(keys, i, 1);
        }
    }
}

/* Shares out a piece's keys among the branches of a new one. */
static void split(struct table *table, struct link *link, uint32_t level)
{
    cleanup_free struct piece *keys = link->piece;
    link->piece = piece_new(&table->pieces, level);
    for (size_t i = 0; i < keys->count; i++) {
        const struct link *series = piece_link(keys, i);
        uint64_t hash = hash_key(table, key_of(series)) >> BRANCH_BITS * (LEVEL_TABLE - 1 - level);
        struct link *branch = take_branch(link->piece, &hash);
        if (!branch->piece)
            *branch = (struct link){piece_new(&table->pieces, LEVEL_KEYS), series->newest};
        if (moment_before(branch->newest, series->newest))
            branch->newest = series->newest;
        memcpy(piece_append(branch), series, keys->item_size);
    }
}

/* The key's series, ready for a row at `at`. Sets `*is_new` if there was none. */
static struct link *claim_series(struct table *table, const struct cell *key, struct moment at,
                                 bool *is_new)
{
    /* The agent chooses keys. An address, which it can't see, keeps it from making them collide. */
    if (!table->seed)
        table->seed = (uintptr_t)table * 0x9E3779B97F4A7C15U;
    uint64_t hash = hash_key(table, key);
    int64_t cutoff = at.time - table->shape.horizon;
    struct link *link = &table->root;
    for (uint32_t above = LEVEL_TABLE;; link = take_branch(link->piece, &hash)) {
        drop_if_expired(table, link, cutoff);
        if (link_is_empty(link))
            link->piece = piece_new(&table->pieces, LEVEL_KEYS);
        link->newest = at;
        if (link_change(&table->pieces, link)->level == LEVEL_KEYS) {
            struct link *series = series_in(table, link->piece, key);
            *is_new = !series;
            if (series)
                return series;
            drop_expired_keys(table, link, cutoff);
            if (link->piece->count < MOST_KEYS || above - 1 == LEVEL_KEYS)
                break;
            split(table, link, above - 1);
        }
        above = link->piece->level;
    }
    struct link *series = piece_append(link);
    *series = (struct link){.newest = at};
    memcpy(series + 1, key, table->shape.key_count * sizeof *key);
    return series;
}

static void free_table(struct table **table)
{
    if (*table)
        table_clear(*table);
    free(take_pointer(table));
}

void table_clear(struct table *table)
{
    link_drop(&table->pieces, &table->root);
    pieces_release(&table->pieces, SIZE_MAX);
    free(table->pieces.dropped.items);
    free_table(&table->latest);
    free_table(&table->tried);
    free(table->gap);
    *table = (struct table){.pieces = {table->shape, table->pieces.store}};
}

/* Looks along one path through what is in memory. Returns whether there are others. What the store
 * has of an expired key does no harm, so this does not count as a change. */
static bool sweep_path(struct table *table, int64_t cutoff)
{
    struct link *link = &table->root;
    uint64_t hash = table->swept++;
    drop_if_expired(table, link, cutoff);
    for (; link->piece && link->piece->level > LEVEL_KEYS; link = take_branch(link->piece, &hash))
        for (size_t i = 0; i < BRANCHES; i++)
            drop_if_expired(table, piece_link(link->piece, i), cutoff);
    if (link->piece)
        drop_expired_keys(table, link, cutoff);
    return link != &table->root;
}

void table_expire(struct table *table, int64_t now)
{
    for (int i = 0; i < PATHS_PER_SWEEP && sweep_path(table, now - table->shape.horizon); i++) {
    }
    pieces_release(&table->pieces, RELEASED_PER_SWEEP);
    if (table->latest)
        table_expire(table->latest, now);
}

static struct table *table_like(struct table_shape shape, struct piece_store *store)
{
    struct table *table = allocate(sizeof *table);
    table->pieces = (struct pieces){shape, store};
    return table;
}

static struct table *latest_of(struct table *table)
{
    const struct table_shape *shape = &table->shape;
    if (!table->latest)
        table->latest = table_like(
            (struct table_shape){shape->key_count + shape->value_count, 0, shape->horizon, 1},
            table->pieces.store);
    return table->latest;
}

/* What `latest` has for a distinct table's key and values, if their row is from `from` on. */
static const struct row *find_latest(struct table *table, const struct cell *cells,
                                     struct moment from)
{
    struct link *series = find_series(latest_of(table), cells, from);
    return series ? series_from_end(&table->latest->pieces, series, 0, &(size_t){0}) : NULL;
}

static void append_row(struct table *table, struct link *series, const struct row *row,
                       const struct cell *values)
{
    union any_row whole;
    size_t value_bytes = table->shape.value_count * sizeof *values;
    whole.row = *row;
    memcpy(whole.bytes + sizeof *row, values, value_bytes);
    table->serial++;
    memcpy(whole.bytes + sizeof *row + value_bytes, &table->serial, sizeof table->serial);
    series_append(&table->pieces, series, &whole.row);
}

void table_add(struct table *table, const struct row *row, const struct cell *cells)
{
    if (table->in_trial) {
        if (!table->tried) {
            table->tried = table_like(table->shape, NULL);
            table->tried->shape.keep = 0;
        }
        table = table->tried;
    }
    const struct table_shape *shape = &table->shape;
    const struct moment horizon = {0, row->at.time - shape->horizon};
    struct link *series = claim_series(table, cells, row->at, &(bool){0});
    uint64_t count = series->totals.count;
    uint64_t unwanted = shape->keep && count >= shape->keep ? count - shape->keep + 1 : 0;
    if (unwanted < count)
        unwanted = MAX(unwanted, series_before(&table->pieces, series, horizon).count);
    if (unwanted)
        series_drop_first(&table->pieces, series, unwanted);
    append_row(table, series, row, cells + shape->key_count);
    if (shape->distinct) {
        const struct row *repeated = find_latest(table, cells, horizon);
        if (repeated)
            series_remove(&table->pieces, series, repeated->request);
        table_add(table->latest, &(struct row){row->at, (int64_t)table->serial}, cells);
    }
    pieces_release(&table->pieces, RELEASED_PER_ROW);
}

bool table_add_new(struct table *table, const struct cell *key)
{
    bool is_new;
    claim_series(table, key, (struct moment){0}, &is_new);
    return is_new;
}

void table_set_gap(struct table *table, const struct row *row, const char *why)
{
    if (!table->gap)
        table->gap = allocate(sizeof *table->gap);
    table->gap->row = *row;
    struct span kept = utf8_prefix(span_of(why), sizeof table->gap->why - 1);
    snprintf(table->gap->why, sizeof table->gap->why, "%.*s", SPAN_ARG(kept));
}

/* Adds the range's rows to `totals`. */
static struct row_range find_range(struct table *table, const struct cell *key, struct moment from,
                                   int64_t last_position, struct totals *totals)
{
    struct link *series = find_series(table, key, from);
    if (!series)
        return (struct row_range){0};
    struct totals start = series_before(&table->pieces, series, from);
    struct totals end =
        series_before(&table->pieces, series, (struct moment){last_position + 1, INT64_MIN});
    if (end.count <= start.count)
        return (struct row_range){0};
    *totals = totals_plus(*totals, totals_minus(end, start));
    return (struct row_range){table, series, end.count - start.count,
                              series->totals.count - end.count};
}

static void discount_repeats(struct table *table, const struct cell *key, struct moment from,
                             struct rows *rows)
{
    const struct table_shape *shape = &table->shape;
    struct cell cells[TABLE_MOST_CELLS];
    memcpy(cells, key, shape->key_count * sizeof *key);
    for (size_t i = rows->kept.count; i < rows->count; i++) {
        const struct row *row = rows_at(*rows, i);
        memcpy(cells + shape->key_count, row_values(row), shape->value_count * sizeof *cells);
        if (find_latest(table, cells, from))
            rows->totals = totals_minus(rows->totals, row_totals(shape, row));
    }
}

struct rows table_find(struct table *table, const struct cell *key, struct moment from,
                       int64_t last_position, int64_t now)
{
    from.time = MAX(from.time, now - table->shape.horizon);
    struct rows rows = {0};
    rows.kept = find_range(table, key, from, last_position, &rows.totals);
    if (table->tried)
        rows.tried = find_range(table->tried, key, from, last_position, &rows.totals);
    rows.count = rows.kept.count + rows.tried.count;
    if (rows.tried.count && table->shape.distinct)
        discount_repeats(table, key, from, &rows);
    return rows;
}

const struct row *rows_seek(const struct rows *rows, size_t i, size_t *adjacent)
{
    /* For a row that the store has lost. Nothing that follows from it is used. */
    static const union any_row lost;
    const struct row_range *range = i < rows->kept.count ? &rows->kept : &rows->tried;
    if (range == &rows->tried)
        i -= rows->kept.count;
    *adjacent = 0;
    const struct row *row = series_from_end(&range->table->pieces, range->series,
                                            range->after + (range->count - 1 - i), adjacent);
    *adjacent = MIN(*adjacent, i);
    return row ?: &lost.row;
}

const struct row *rows_at(struct rows rows, size_t i)
{
    return rows_seek(&rows, i, &(size_t){0});
}

void table_begin_trial(struct table *table)
{
    table->in_trial = true;
}

void table_end_trial(struct table *table)
{
    free_table(&table->tried);
    table->in_trial = false;
}

void table_use_store(struct table *table, struct piece_store *store)
{
    for (; table; table = table->latest)
        table->pieces.store = store;
}

void table_shed(struct table *table)
{
    for (; table; table = table->latest)
        link_shed(&table->pieces, &table->root);
}

void table_save(struct table *table, int64_t now, struct buffer *out)
{
    const struct table_gap *gap = table->gap;
    buffer_put_int(out, gap ? gap->row.at.position : 0);
    if (gap && gap->row.at.position) {
        buffer_put_int(out, gap->row.at.time);
        buffer_put_int(out, gap->row.request);
        buffer_put_string(out, gap->why);
    }
    buffer_put_int(out, (int64_t)table->seed);
    buffer_put_int(out, (int64_t)table->serial);
    link_save(&table->pieces, &table->root, now - table->shape.horizon, out);
    if (table->shape.distinct)
        table_save(latest_of(table), now, out);
}

void table_restore(struct table *table, struct reader *reader)
{
    struct row gap = {.at.position = reader_int(reader)};
    if (gap.at.position) {
        gap.at.time = reader_int(reader);
        gap.request = reader_int(reader);
        table_set_gap(table, &gap, reader_string(reader));
    }
    table->seed = reader_int(reader);
    table->serial = reader_int(reader);
    link_restore(&table->pieces, &table->root, reader);
    if (table->shape.distinct)
        table_restore(latest_of(table), reader);
}
