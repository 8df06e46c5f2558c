#include "broker/history/index/index.h"

enum {
    LEVELS = COUNT_OF((struct index_search){0}.tried),
    /* So that a session which finds much undone is not held up by it. */
    MOST_BLOCKS_AT_ONCE = 16,
};

/* What holds the record at that level. Level -1 is a part of the smallest block. */
static struct seq_range block_of(int64_t seq, int level)
{
    int64_t mask = ((int64_t)1 << PART_BITS * (level + 2)) - 1;
    return (struct seq_range){seq & ~mask, seq | mask};
}

static int part_of(int64_t seq, int level)
{
    return (int)(seq >> PART_BITS * (level + 1) & (PARTS - 1));
}

/* Ids grow in the order that blocks are written. */
static int64_t id_of(int64_t seq, int level)
{
    return block_of(seq, level).last - (LEVELS - 1) + level;
}

static bool load(struct database *database, int64_t id, struct synopsis *synopsis, bool *found,
                 struct error *err)
{
    cleanup_query struct query query =
        query_start(database, "SELECT bits FROM synopsis WHERE id = ?");
    query_bind_int(&query, id);
    *found = query_row(&query) && query_bytes(&query, 0).size == sizeof *synopsis;
    if (*found)
        memcpy(synopsis, query_bytes(&query, 0).data, sizeof *synopsis);
    return query_done(&query, err);
}

/* Sets `*seq` to 0 if there is none. */
static bool first_record_from(struct database *database, int64_t from, int64_t *seq,
                              struct error *err)
{
    cleanup_query struct query query =
        query_start(database, "SELECT min(seq) FROM record WHERE seq >= ?");
    query_bind_int(&query, from);
    return query_number(&query, seq, err);
}

/* Writing */

/* Another session may have been quicker, or a prune may have begun on the block. */
static bool store(struct database *database, int64_t seq, int level,
                  const struct synopsis *synopsis, struct error *err)
{
    cleanup_query struct query query = query_start(
        database, "INSERT OR IGNORE INTO synopsis SELECT ?, ? FROM record WHERE seq = ?");
    query_bind_int(&query, id_of(seq, level));
    query_bind_blob(&query, (struct span){(const char *)synopsis, sizeof *synopsis});
    query_bind_int(&query, MAX(1, block_of(seq, level).first));
    return query_done(&query, err);
}

static bool summarise(struct database *database, struct seq_range block, struct synopsis *synopsis,
                      struct error *err)
{
    struct synopsis_writer writer = {database};
    cleanup_query struct query query =
        query_start(database, "SELECT seq, kind, time, session, link, name, body, note FROM record"
                              " WHERE seq BETWEEN ? AND ?");
    query_bind_int(&query, block.first);
    query_bind_int(&query, block.last);
    while (query_row(&query)) {
        struct record record = {query_int(&query, 0), query_int(&query, 1),
                                .link = query_int(&query, 4)};
        if (record.kind <= RECORD_DENIED) {
            record.time = query_int(&query, 2);
            record.session = query_int(&query, 3);
            record.name = query_bytes(&query, 5);
            record.body = query_bytes(&query, 6);
            record.note = query_bytes(&query, 7);
        }
        if (!synopsis_add(synopsis, &record, &writer, err))
            return false;
    }
    return query_done(&query, err);
}

/* A larger block is written only if all its parts are there. */
static bool store_larger(struct database *database, int64_t last, int level, struct error *err)
{
    struct synopsis larger = {0}, smaller;
    for (int64_t seq = block_of(last, level).first; seq < last;
         seq = block_of(seq, level - 1).last + 1) {
        bool found;
        if (!load(database, id_of(seq, level - 1), &smaller, &found, err))
            return false;
        if (!found)
            return true;
        synopsis_lift(&larger, part_of(seq, level), &smaller);
    }
    return store(database, last, level, &larger, err);
}

static bool add_block(struct database *database, struct seq_range block, struct error *err)
{
    struct synopsis synopsis = {0};
    bool added = summarise(database, block, &synopsis, err) &&
                 store(database, block.last, 0, &synopsis, err);
    for (int level = 1; level < LEVELS && block_of(block.last, level).last == block.last; level++)
        added = added && store_larger(database, block.last, level, err);
    return added;
}

void index_extend(struct history *history)
{
    struct database *database = &history->database;
    int64_t full = block_of(history->head.seq + 1, 0).first - 1, latest, next;
    if (full <= history->indexed || history->simulated_time)
        return;
    history->indexed = full; /* after a failure too, so that it is not tried at every turn */
    struct error ignored;
    if (!database_run(database, "SELECT max(id) FROM synopsis", &latest, &ignored) || latest > full)
        return;
    int64_t done = latest > 0 ? block_of(latest, 0).last : 0;
    for (int count = 0; done < full; done = block_of(next, 0).last) {
        if (!first_record_from(database, done + 1, &next, &ignored) || !next || next > full)
            return;
        if (next > MAX(1, block_of(next, 0).first))
            continue; /* it is pruned */
        if (count++ == MOST_BLOCKS_AT_ONCE) {
            history->indexed = done;
            return;
        }
        if (!add_block(database, block_of(next, 0), &ignored))
            return;
    }
}

bool index_forget(struct database *database, int64_t through, struct error *err)
{
    cleanup_query struct query query =
        query_start(database, "DELETE FROM synopsis WHERE id <= ? OR id IN (?, ?)");
    for (int level = 0; level < LEVELS; level++)
        query_bind_int(&query, id_of(through, level));
    return query_done(&query, err);
}

/* Searching */

static bool try_block(struct index_search *search, int64_t seq, int level, struct error *err)
{
    __auto_type tried = &search->tried[level];
    if (tried->id == id_of(seq, level))
        return true;
    struct synopsis synopsis;
    struct seq_range block = block_of(seq, level);
    int64_t first;
    bool found;
    if (!load(search->database, id_of(seq, level), &synopsis, &found, err) ||
        (!found && !first_record_from(search->database, block.first, &first, err)))
        return false;
    tried->id = id_of(seq, level);
    tried->parts = !found && first && first <= block.last ? UINT32_MAX : 0;
    for (size_t i = 0; found && i < search->probe_count; i++)
        tried->parts |= synopsis_try(&synopsis, search->probes[i]);
    return true;
}

/* Sets the records around `seq` that one answer holds for, and whether they may be wanted. */
static bool try_record(struct index_search *search, int64_t seq, struct seq_range *around,
                       bool *wanted, struct error *err)
{
    struct seq_range regardless = search->regardless;
    *wanted = true;
    *around = regardless;
    if (seq >= regardless.first && seq <= regardless.last)
        return true;
    for (int level = LEVELS - 1; *wanted && level >= 0; level--) {
        if (!try_block(search, seq, level, err))
            return false;
        *wanted = search->tried[level].parts >> part_of(seq, level) & 1;
        *around = block_of(seq, level - 1);
    }
    if (seq < regardless.first)
        around->last = MIN(around->last, regardless.first - 1);
    else
        around->first = MAX(around->first, regardless.last + 1);
    return true;
}

bool index_next(struct index_search *search, struct seq_range *found, struct error *err)
{
    struct seq_range *left = &search->left, around;
    *found = (struct seq_range){INT64_MAX, 0};
    for (bool wanted; !range_is_empty(*left);) {
        int64_t seq = search->backwards ? left->last : left->first;
        /* The caller may need no more than this block has. */
        if (!range_is_empty(*found) && id_of(seq, 0) != search->tried[0].id)
            break;
        if (!try_record(search, seq, &around, &wanted, err))
            return false;
        around = range_within(around, *left);
        if (search->backwards)
            left->last = around.first - 1;
        else
            left->first = around.last + 1;
        if (wanted)
            *found =
                (struct seq_range){MIN(found->first, around.first), MAX(found->last, around.last)};
        else if (!range_is_empty(*found))
            break;
    }
    return true;
}

/* Checking */

bool index_check_finish(struct index_check *check, struct error *err)
{
    int64_t seq = check->added.first;
    for (int level = 0; seq && !check->hidden && level < LEVELS; level++) {
        if (level) {
            struct synopsis larger = {0};
            synopsis_lift(&larger, part_of(seq, level), &check->synopsis);
            check->synopsis = larger;
        }
        struct synopsis stored;
        bool found;
        if (!load(check->writer.database, id_of(seq, level), &stored, &found, err))
            return false;
        if (found && !synopsis_covers(&stored, &check->synopsis))
            check->hidden = seq;
    }
    check->added = (struct seq_range){0};
    check->synopsis = (struct synopsis){0};
    return true;
}

bool index_check_record(struct index_check *check, const struct record *record, struct error *err)
{
    if (record->seq > check->added.last && !index_check_finish(check, err))
        return false;
    if (!check->added.first)
        check->added = (struct seq_range){record->seq, block_of(record->seq, 0).last};
    return synopsis_add(&check->synopsis, record, &check->writer, err);
}
