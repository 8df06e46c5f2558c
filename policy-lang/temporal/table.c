#include "policy-lang/temporal/table.h"

#include <stdio.h>
#include <sys/param.h>

/* One key's rows. They slide along an array: added at its end, and dropped from its start. */
struct bucket {
    struct bucket *next_in_index;
    struct bucket *older;
    struct bucket *newer;
    uint64_t hash;
    int64_t last_time;
    char *rows;
    size_t first;
    size_t count;
    size_t capacity;
    size_t superseded;
    struct cell key[];
};

static size_t value_bytes(const struct table *table)
{
    return table->shape.value_count * sizeof(struct cell);
}

/* Such a row ends with the total of its key's rows up to it. In a distinct table each row counts 1,
 * which numbers them. */
static bool has_totals(const struct table *table)
{
    return table->shape.summed || table->shape.distinct;
}

static size_t stride(const struct table *table)
{
    return sizeof(struct row) + value_bytes(table) + (has_totals(table) ? sizeof(__int128) : 0);
}

static struct row *row_at(const struct table *table, const struct bucket *bucket, size_t i)
{
    return (struct row *)(bucket->rows + (bucket->first + i) * stride(table));
}

static __int128 total_through(const struct table *table, const struct row *row)
{
    __int128 total;
    memcpy(&total, row_values(row) + table->shape.value_count, sizeof total);
    return total;
}

static uint64_t hash_key(const struct table *table, const struct cell *key)
{
    /* The agent chooses keys. An address, which it can't see, keeps it from making them collide. */
    uint64_t seed = (uintptr_t)table * 0x9E3779B97F4A7C15U, hash = seed;
    for (size_t at = 0; at < table->shape.key_count * sizeof *key; at += 2 * sizeof hash) {
        uint64_t words[2];
        memcpy(words, (const char *)key + at, sizeof words);
        unsigned __int128 product = (unsigned __int128)(words[0] ^ hash) * (words[1] ^ ~seed);
        hash = (uint64_t)product ^ (uint64_t)(product >> 64);
    }
    return hash;
}

static struct bucket **index_entry(const struct table *table, uint64_t hash)
{
    return &table->index[hash & (table->index_size - 1)];
}

static struct bucket *find_bucket(const struct table *table, const struct cell *key)
{
    if (!table->bucket_count)
        return NULL;
    uint64_t hash = hash_key(table, key);
    struct bucket *bucket = *index_entry(table, hash);
    while (bucket &&
           (bucket->hash != hash || !cells_equal(bucket->key, key, table->shape.key_count)))
        bucket = bucket->next_in_index;
    return bucket;
}

static void add_to_index(struct table *table, struct bucket *bucket)
{
    struct bucket **entry = index_entry(table, bucket->hash);
    bucket->next_in_index = *entry;
    *entry = bucket;
}

static void resize_index(struct table *table, size_t size)
{
    free(table->index);
    table->index = allocate(size * sizeof *table->index);
    table->index_size = size;
    for (struct bucket *bucket = table->oldest; bucket; bucket = bucket->newer)
        add_to_index(table, bucket);
}

static void link_as_newest(struct table *table, struct bucket *bucket)
{
    bucket->older = table->newest;
    bucket->newer = NULL;
    *(table->newest ? &table->newest->newer : &table->oldest) = bucket;
    table->newest = bucket;
}

static void unlink_by_age(struct table *table, struct bucket *bucket)
{
    *(bucket->older ? &bucket->older->newer : &table->oldest) = bucket->newer;
    *(bucket->newer ? &bucket->newer->older : &table->newest) = bucket->older;
}

static struct bucket *add_bucket(struct table *table, const struct cell *key)
{
    if (table->bucket_count == table->index_size)
        resize_index(table, 2 * table->index_size ?: 1);
    size_t key_bytes = table->shape.key_count * sizeof *key;
    struct bucket *bucket = allocate(sizeof *bucket + key_bytes);
    memcpy(bucket->key, key, key_bytes);
    bucket->hash = hash_key(table, key);
    add_to_index(table, bucket);
    link_as_newest(table, bucket);
    table->bucket_count++;
    return bucket;
}

static void remove_bucket(struct table *table, struct bucket *bucket)
{
    struct bucket **entry = index_entry(table, bucket->hash);
    while (*entry != bucket)
        entry = &(*entry)->next_in_index;
    *entry = bucket->next_in_index;
    unlink_by_age(table, bucket);
    free(bucket->rows);
    free(bucket);
    if (--table->bucket_count < table->index_size / 8)
        resize_index(table, table->index_size / 2);
}

void table_clear(struct table *table)
{
    for (struct bucket *bucket = table->oldest, *newer; bucket; bucket = newer) {
        newer = bucket->newer;
        free(bucket->rows);
        free(bucket);
    }
    if (table->latest)
        table_clear(table->latest);
    free(table->latest);
    free(table->index);
    free(table->gap);
    free(table->tried.items);
    *table = (struct table){table->shape};
}

void table_expire(struct table *table, int64_t now)
{
    while (table->oldest && table->oldest->last_time < now - table->shape.horizon)
        remove_bucket(table, table->oldest);
    if (table->latest)
        table_expire(table->latest, now);
}

static bool is_before(const struct row *row, struct moment moment)
{
    return row->at.position < moment.position || row->at.time < moment.time;
}

/* The number of rows that are before `moment`. It is nearly always none or all. */
static size_t count_before(const struct table *table, const struct bucket *bucket,
                           struct moment moment)
{
    size_t low = 0, high = bucket->count;
    if (high && is_before(row_at(table, bucket, high - 1), moment))
        return high;
    /* Gallop, so that the cost follows the answer and not the size of the bucket. */
    for (size_t step = 1; step <= high - low; step *= 2) {
        if (is_before(row_at(table, bucket, low + step - 1), moment))
            low += step;
        else
            high = low + step - 1;
    }
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (is_before(row_at(table, bucket, middle), moment))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static size_t count_expired(const struct table *table, const struct bucket *bucket, int64_t now)
{
    return count_before(table, bucket, (struct moment){0, now - table->shape.horizon});
}

static void drop_rows(const struct table *table, struct bucket *bucket, size_t count)
{
    for (size_t i = 0; i < count && bucket->superseded; i++)
        bucket->superseded -= row_superseded(row_at(table, bucket, i));
    bucket->first += count;
    bucket->count -= count;
}

/* Moves the rows that still count to an array with room for as many again. */
static void repack(const struct table *table, struct bucket *bucket)
{
    size_t size = stride(table), kept = 0;
    size_t capacity = 2 * (bucket->count - bucket->superseded) + 1;
    char *rows = reallocate(NULL, capacity, size);
    for (size_t i = 0; i < bucket->count; i++)
        if (!bucket->superseded || !row_superseded(row_at(table, bucket, i)))
            memcpy(rows + kept++ * size, row_at(table, bucket, i), size);
    free(bucket->rows);
    bucket->rows = rows;
    bucket->capacity = capacity;
    bucket->count = kept;
    bucket->first = bucket->superseded = 0;
}

static void append_row(const struct table *table, struct bucket *bucket, const struct row *row,
                       const struct cell *values)
{
    if (!bucket->count)
        bucket->first = 0;
    if (bucket->first + bucket->count == bucket->capacity || bucket->count < bucket->capacity / 8)
        repack(table, bucket);
    struct row *added = row_at(table, bucket, bucket->count);
    *added = *row;
    memcpy(added + 1, values, value_bytes(table));
    if (has_totals(table)) {
        __int128 total = table->shape.summed ? values[table->shape.summand].number : 1;
        if (bucket->count)
            total += total_through(table, row_at(table, bucket, bucket->count - 1));
        memcpy((char *)(added + 1) + value_bytes(table), &total, sizeof total);
    }
    bucket->count++;
}

/* The first of the rows before the last whose number is at least `number`, else the last. */
static size_t find_numbered(const struct table *table, const struct bucket *bucket, int64_t number)
{
    size_t low = 0, high = bucket->count - 1;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (total_through(table, row_at(table, bucket, middle)) < number)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Marks the row, if any, that the bucket's last row repeats. */
static void supersede(struct table *table, struct bucket *bucket, const struct cell *cells)
{
    const struct table_shape *shape = &table->shape;
    if (!table->latest) {
        table->latest = allocate(sizeof *table);
        table->latest->shape =
            (struct table_shape){shape->key_count + shape->value_count, 0, shape->horizon, 1};
    }
    const struct row *added = row_at(table, bucket, bucket->count - 1);
    const struct bucket *known = find_bucket(table->latest, cells);
    if (known) {
        int64_t number = row_at(table->latest, known, 0)->request;
        struct row *old = row_at(table, bucket, find_numbered(table, bucket, number));
        if (old != added && !row_superseded(old) &&
            cells_equal(row_values(old), row_values(added), shape->value_count)) {
            old->request = INT64_MIN;
            bucket->superseded++;
        }
    }
    table_add(table->latest, &(struct row){added->at, (int64_t)total_through(table, added)}, cells);
}

void table_add(struct table *table, const struct row *row, const struct cell *cells)
{
    const struct table_shape *shape = &table->shape;
    if (!table->in_trial)
        table_expire(table, row->at.time);
    struct bucket *bucket = find_bucket(table, cells) ?: add_bucket(table, cells);
    if (table->in_trial) {
        append_row(table, bucket, row, cells + shape->key_count);
        vec_push(&table->tried, bucket);
        return;
    }
    drop_rows(table, bucket, count_expired(table, bucket, row->at.time));
    if (shape->keep && bucket->count >= shape->keep)
        drop_rows(table, bucket, bucket->count - shape->keep + 1);
    append_row(table, bucket, row, cells + shape->key_count);
    if (shape->distinct)
        supersede(table, bucket, cells);
    bucket->last_time = row->at.time;
    unlink_by_age(table, bucket);
    link_as_newest(table, bucket);
}

bool table_add_new(struct table *table, const struct cell *key)
{
    return !find_bucket(table, key) && add_bucket(table, key);
}

void table_set_gap(struct table *table, const struct row *row, const char *why)
{
    if (!table->gap)
        table->gap = allocate(sizeof *table->gap);
    table->gap->row = *row;
    size_t size = strnlen(why, sizeof table->gap->why - 1);
    while (size && (why[size] & 0xC0) == 0x80) /* cut between characters */
        size--;
    snprintf(table->gap->why, sizeof table->gap->why, "%.*s", (int)size, why);
}

struct rows table_find(struct table *table, const struct cell *key, struct moment from,
                       int64_t last_position, int64_t now)
{
    struct bucket *bucket = find_bucket(table, key);
    if (!bucket)
        return (struct rows){.all_counted = true};
    if (!table->in_trial)
        drop_rows(table, bucket, count_expired(table, bucket, now));
    size_t start = count_before(table, bucket, from);
    size_t end = count_before(table, bucket, (struct moment){last_position + 1, INT64_MIN});
    return (struct rows){
        .first = (const char *)row_at(table, bucket, start),
        .count = end > start ? end - start : 0,
        .stride = stride(table),
        .all_counted =
            !table->shape.distinct || (start == 0 && end == bucket->count && !table->tried.count),
        .superseded = bucket->superseded,
    };
}

__int128 table_sum(const struct table *table, struct rows rows)
{
    if (!rows.count)
        return 0;
    const struct row *first = rows_at(rows, 0), *last = rows_at(rows, rows.count - 1);
    return total_through(table, last) - total_through(table, first) +
           row_values(first)[table->shape.summand].number;
}

void table_begin_trial(struct table *table)
{
    table->in_trial = true;
}

void table_end_trial(struct table *table)
{
    while (table->tried.count) {
        struct bucket *bucket = table->tried.items[--table->tried.count];
        if (!--bucket->count)
            remove_bucket(table, bucket);
    }
    table->in_trial = false;
}

static struct span bytes_of(const void *bytes, size_t size)
{
    return (struct span){bytes, size};
}

/* The form is the gap, then the rows and the key of each bucket, then an empty run of rows. */
void table_save(const struct table *table, int64_t now, struct buffer *out)
{
    const struct table_gap *gap = table->gap;
    buffer_put_bytes(out, gap ? bytes_of(&gap->row, sizeof gap->row) : SPAN(""));
    buffer_put_string(out, gap ? gap->why : "");
    cleanup_buffer struct buffer rows = {0};
    for (const struct bucket *bucket = table->oldest; bucket; bucket = bucket->newer) {
        for (size_t i = count_expired(table, bucket, now); i < bucket->count; i++)
            if (!row_superseded(row_at(table, bucket, i)))
                buffer_add(&rows, row_at(table, bucket, i),
                           sizeof(struct row) + value_bytes(table));
        if (!rows.size)
            continue;
        buffer_put_bytes(out, buffer_span(&rows));
        buffer_put_bytes(out, bytes_of(bucket->key, table->shape.key_count * sizeof(struct cell)));
        buffer_resize(&rows, 0);
    }
    buffer_put_bytes(out, SPAN(""));
}

/* Copies out a row, which must lie from `*previous` to `last`. */
static struct row read_row(struct reader *reader, const char *bytes, struct moment *previous,
                           struct moment last)
{
    struct row row;
    memcpy(&row, bytes, sizeof row);
    reader->failed |= is_before(&row, *previous) || row.at.position > last.position ||
                      row.at.time > last.time || row_superseded(&row);
    *previous = row.at;
    return row;
}

void table_restore(struct table *table, struct reader *reader, struct moment last)
{
    const struct moment earliest = {1, last.time - table->shape.horizon};
    struct span gap = reader_bytes(reader);
    const char *why = reader_string(reader);
    reader->failed |= gap.size && gap.size != sizeof(struct row);
    if (gap.size && !reader->failed) {
        struct row row = read_row(reader, gap.data, &(struct moment){1, INT64_MIN}, last);
        table_set_gap(table, &row, why);
    }

    size_t key_bytes = table->shape.key_count * sizeof(struct cell);
    size_t row_bytes = sizeof(struct row) + value_bytes(table);
    cleanup_free struct cell *cells = allocate(key_bytes + row_bytes);
    for (struct span rows; (rows = reader_bytes(reader)).size;) {
        struct span key = reader_bytes(reader);
        reader->failed |= key.size != key_bytes || rows.size % row_bytes;
        if (reader->failed)
            return;
        memcpy(cells, key.data, key_bytes);
        reader->failed = find_bucket(table, cells) != NULL;
        struct moment previous = earliest;
        for (size_t at = 0; at < rows.size; at += row_bytes) {
            struct row row = read_row(reader, rows.data + at, &previous, last);
            if (reader->failed)
                return;
            memcpy(cells + table->shape.key_count, rows.data + at + sizeof row, value_bytes(table));
            table_add(table, &row, cells);
        }
    }
}
