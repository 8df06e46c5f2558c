/* Tables against a plain list of rows, at sizes that give their trees several levels. */
#include <malloc.h>

#include "policy-lang/temporal/table.h"
#include "tests/policy/store.h"
#include "tests/unit/check.h"

struct listed {
    struct moment at;
    int64_t key;
    int64_t value;
};

struct model {
    uint64_t seed;
    struct table table;
    struct memory_store store;
    VEC(struct listed) rows;
    size_t kept; /* those after this many are a trial's */
    struct moment now;
    uint64_t keys;
    uint64_t values;
};

enum {
    MOST_VALUES = 2000
};

static int64_t draw(struct model *model, uint64_t bound)
{
    return (int64_t)check_random(&model->seed, bound);
}

static void add(struct table *table, struct listed row)
{
    table_add(table, &(struct row){row.at, row.at.position},
              (struct cell[]){cell_of_long(row.key), cell_of_long(row.value)});
}

static int64_t add_random(struct model *model)
{
    model->now.position += draw(model, 4) > 0; /* one event can make several rows */
    struct listed row = {model->now, draw(model, model->keys), draw(model, model->values) - 5};
    vec_push(&model->rows, row);
    add(&model->table, row);
    return row.key;
}

static void save(struct table *table, int64_t now, struct memory_store *store)
{
    cleanup_buffer struct buffer state = {0};
    table_save(table, now, &state);
    memory_store_prune(store, now);
}

static void restart(struct table *table, int64_t now, struct memory_store *store)
{
    cleanup_buffer struct buffer state = {0};
    table_save(table, now, &state);
    memory_store_prune(store, now);
    table_clear(table);
    struct reader reader = {buffer_span(&state)};
    table_restore(table, &reader);
    CHECK(reader_finished(&reader));
}

static void check_range(struct model *model, int64_t key)
{
    const struct table_shape *shape = &model->table.shape;
    struct moment from = {draw(model, 3) ? 0 : draw(model, model->now.position + 1),
                          model->now.time -
                              (draw(model, 2) ? shape->horizon : draw(model, shape->horizon + 1))};
    bool whole = shape->distinct || shape->keep || draw(model, 2);
    int64_t last = model->now.position - (whole ? 0 : draw(model, 500));
    struct cell cell = cell_of_long(key);
    struct rows rows = table_find(&model->table, &cell, from, last, model->now.time);

    bool seen[MOST_VALUES] = {false}, trial = model->table.in_trial;
    size_t count = 0, of_key = 0;
    int64_t sum = 0;
    for (size_t i = model->rows.count; i-- > 0;) {
        struct listed row = model->rows.items[i];
        if (row.at.time < from.time)
            break;
        bool may_be_dropped = row.key == key && shape->keep && i < model->kept;
        of_key += may_be_dropped;
        if (row.key != key || (may_be_dropped && of_key > shape->keep) ||
            row.at.position < from.position || row.at.position > last ||
            (shape->distinct && seen[row.value + 5]))
            continue;
        seen[row.value + 5] = true;
        sum += row.value;
        CHECK(++count <= rows.count);
        if (!trial || !shape->distinct) {
            const struct row *found = rows_at(rows, rows.count - count);
            CHECK(found->at.position == row.at.position && row_values(found)->number == row.value);
        }
    }
    CHECK_INT(rows.totals.count, count);
    CHECK_INT((int64_t)rows.totals.sum, sum);
    CHECK(!model->store.store.lost);
}

static void check_trial(struct model *model)
{
    table_begin_trial(&model->table);
    add_random(model);
    check_range(model, add_random(model));
    table_end_trial(&model->table);
    model->rows.count = model->kept;
}

TEST(a_table_agrees_with_a_list_through_restarts_and_trials)
{
    for (uint64_t run = 0; run < 54; run++) {
        struct model model = {
            .seed = run * 0x9E3779B97F4A7C15U,
            .table.shape = {1, 1, 1500, .distinct = run % 3 == 1, .summed = true},
            .store = memory_store_new(run % 2 * 256),
            .now = {1},
            .keys = (uint64_t[]){1, 5, 3000}[run / 3 % 3],
            .values = (uint64_t[]){3, 200, MOST_VALUES}[run / 9 % 3],
        };
        model.table.shape.keep = run % 3 == 2 ? 1 + run % 2 * draw(&model, 100) : 0;
        table_use_store(&model.table, &model.store.store);
        for (int i = 0; i < 5000; i++) {
            model.now.time += draw(&model, 2000) ? draw(&model, 2) : draw(&model, 2000);
            int64_t key = add_random(&model), choice = draw(&model, 400);
            model.kept = model.rows.count;
            if (choice < 10)
                check_range(&model, choice < 5 ? key : draw(&model, model.keys));
            else if (choice < 13)
                check_trial(&model);
            else if (choice < 20)
                table_expire(&model.table, model.now.time);
            else if (choice == 20)
                restart(&model.table, model.now.time, &model.store);
            else if (choice < 24)
                save(&model.table, model.now.time, &model.store);
            if (choice == 23 || choice == 24)
                table_shed(&model.table);
        }
        table_clear(&model.table);
        memory_store_free(&model.store);
        free(model.rows.items);
    }
}

/* Adds a row at each time in the range: with one key and value, a key each, or a value each. */
static void fill(struct table *table, int variety, int64_t from, int64_t to)
{
    for (int64_t i = from; i < to; i++)
        add(table, (struct listed){{i + 1, i}, variety == 1 ? i : 0, variety == 2 ? i : 1});
}

TEST(a_restart_reads_and_writes_a_few_pieces_of_many)
{
    for (int variety = 0; variety < 3; variety++) {
        cleanup_memory_store struct memory_store store = memory_store_new(256);
        struct table table = {.shape = {1, 1, 40000, .distinct = variety == 2}};
        table_use_store(&table, &store.store);
        fill(&table, variety, 0, 50000);
        restart(&table, 50000, &store);
        size_t written = store.pieces.count;
        CHECK(written > 1000);
        fill(&table, variety, 50000, 50001);
        struct cell key = cell_of_long(variety == 1 ? 20000 : 0);
        CHECK_INT(table_find(&table, &key, (struct moment){0}, 50001, 50000).count,
                  variety == 1 ? 1 : 40001);
        restart(&table, 50000, &store);
        CHECK(store.reads <= 16 && store.pieces.count - written <= 16);
        table_clear(&table);
    }
}

TEST(a_table_that_has_shed_its_pieces_keeps_only_its_top)
{
    cleanup_memory_store struct memory_store store = memory_store_new(256);
    struct table table = {.shape = {1, 1, 40000}};
    table_use_store(&table, &store.store);
    fill(&table, 1, 0, 20000);
    save(&table, 20000, &store);
    table_shed(&table);
    struct cell key = cell_of_long(7);
    CHECK_INT(table_find(&table, &key, (struct moment){0}, 20000, 20000).count, 1);
    CHECK_INT(store.reads, 1); /* of the four on the way to a key */
    table_clear(&table);
}

TEST(memory_and_the_store_follow_the_window_and_not_the_log)
{
    for (int variety = 0; variety < 3; variety++) {
        cleanup_memory_store struct memory_store store = memory_store_new(256);
        struct table saved = {.shape = {1, 1, 1000, .distinct = variety == 2}}, live = saved;
        table_use_store(&saved, &store.store);
        for (int64_t i = 0; i < 40000; i += 500) {
            fill(&saved, variety, i, i + 500);
            restart(&saved, i + 500, &store);
            CHECK(store.bytes < 400000);
        }
        table_clear(&saved);

        size_t before = mallinfo2().uordblks;
        for (int64_t i = 0; i < 100000; i += 1000) {
            fill(&live, variety, i, i + 1000);
            table_expire(&live, i + 1000);
            CHECK(mallinfo2().uordblks < before + 1500000);
        }
        table_clear(&live);
    }
}

TEST(a_burst_is_released_a_little_at_a_time)
{
    for (int variety = 0; variety < 3; variety++) {
        struct table table = {.shape = {1, 1, 100000, .distinct = variety == 2}};
        size_t before = mallinfo2().uordblks;
        fill(&table, variety, 0, 50000);
        fill(&table, variety, 140000, 140001);
        fill(&table, variety, 200000, 200001);
        if (variety == 0)
            CHECK(table.pieces.dropped.count > 0);
        for (int i = 0; i < 1000; i++)
            table_expire(&table, 200000);
        CHECK(mallinfo2().uordblks < before + 200000);
        table_clear(&table);
    }
}

/* No checksum stands in the way here, so the answers may be anything. */
TEST(a_damaged_piece_leads_to_no_row_out_of_range)
{
    enum {
        RUNS = 200
    };
    int noticed = 0;
    for (uint64_t run = 0; run < RUNS; run++) {
        struct model model = {
            .seed = run * 0x9E3779B97F4A7C15U,
            .table.shape = {1, 1, 150, .distinct = run % 2, .summed = true},
            .store = memory_store_new(run / 2 % 2 * 256),
            .now = {1},
            .keys = run % 3 ? 1 : 100,
            .values = 100,
        };
        table_use_store(&model.table, &model.store.store);
        for (int i = 0; i < 400; i++, model.now.time++) {
            struct cell key = cell_of_long(add_random(&model));
            struct rows rows = table_find(&model.table, &key, (struct moment){0},
                                          model.now.position, model.now.time);
            CHECK(!rows.count || moment_in_range(rows_at(rows, draw(&model, rows.count))->at));
            if (i != 150)
                continue;
            restart(&model.table, model.now.time, &model.store);
            VEC_EACH (piece, &model.store.pieces)
                if (draw(&model, 3) == 0)
                    piece->bytes.data[draw(&model, piece->bytes.size)] = (char)draw(&model, 256);
        }
        noticed += model.store.store.lost;
        table_clear(&model.table);
        memory_store_free(&model.store);
        free(model.rows.items);
    }
    CHECK(noticed > RUNS / 20);
}
