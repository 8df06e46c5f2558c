#include "broker/history/history.h"

#include <sys/param.h>

#include "broker/history/encoding.h"
#include "broker/history/pruned.h"
#include "broker/history/seal/seals.h"
#include "common/clock.h"
#include "common/file.h"

#define SELECT_RECORD \
    "SELECT seq, kind, clock, time, session, link, name, body, note, hash FROM record "
enum {
    HASH_COLUMN = 9,
    ROW_BYTES = 128, /* its numbers and hash, and its share of a page's slack */
};

bool history_load_identity(struct history *history, struct error *err)
{
    cleanup_query struct query query = query_start(
        &history->database, "SELECT hex FROM identity WHERE hex NOT GLOB '*[^0-9a-f]*'");
    struct span hex = query_row(&query) ? query_bytes(&query, 0) : SPAN("");
    if (!query_done(&query, err))
        return false;
    if (hex.size != IDENTITY_DIGITS || memchr(hex.data, 0, hex.size))
        return database_fail(&history->database, "its identity is missing", err);
    memcpy(history->identity, hex.data, hex.size);
    return true;
}

bool history_open(struct history *history, const char *path, struct error *err)
{
    *history = (struct history){.wal = -1};
    syncer_init(&history->syncer, -1);
    if (!database_open(&history->database, path, err) || !history_load_identity(history, err))
        return false;
    /* Emptying the side files at the end is quicker than creating them at every start. */
    sqlite3_file_control(history->database.handle, "main", SQLITE_FCNTL_PERSIST_WAL, &(int){1});
    const char *wal = database_log_path(&history->database);
    history->syncer.fd = history->wal = open(wal, O_RDWR | O_CLOEXEC);
    if (history->wal < 0)
        return fail_errno(err, "the history must be in SQLite's WAL mode, on a local disk: %s",
                          wal);
    return presence_note(&history->presence, &history->database, err);
}

bool history_open_simulated(struct history *history, const int64_t *time, struct error *err)
{
    *history = (struct history){.wal = -1, .simulated_time = time};
    syncer_init(&history->syncer, -1);
    return database_open_in_memory(&history->database, false, err);
}

static void close_database(void *database)
{
    database_close(database);
}

void history_begin_to_close(struct history *history)
{
    syncer_begin_to_stop(&history->syncer, close_database, &history->database);
}

bool history_close(struct history *history, struct error *err)
{
    bool synced = syncer_stop(&history->syncer, err);
    database_close(&history->database);
    close_fd(&history->wal);
    seal_key_close(&history->seal_key);
    explicit_bzero(history->token_key.bytes, sizeof history->token_key.bytes);
    return synced;
}

static struct record record_in(const struct query *row)
{
    return (struct record){query_int(row, 0),   query_int(row, 1),   query_int(row, 2),
                           query_int(row, 3),   query_int(row, 4),   query_int(row, 5),
                           query_bytes(row, 6), query_bytes(row, 7), query_bytes(row, 8)};
}

static char *put_number(char *at, int64_t number)
{
    return mempcpy(at, &(uint64_t){htole64(number)}, sizeof number);
}

/* As buffer_put_int and buffer_put_bytes would, but this runs for each of millions of records. */
void history_encode(struct buffer *out, const unsigned char previous[DIGEST_BYTES],
                    const struct record *record)
{
    const int64_t numbers[] = {record->seq,  record->kind,    record->clock,
                               record->time, record->session, record->link};
    const struct span texts[] = {record->name, record->body, record->note};
    out->size = 0;
    size_t size = DIGEST_BYTES + sizeof numbers + COUNT_OF(texts) * (sizeof(int64_t) + 1) +
                  record->name.size + record->body.size + record->note.size;
    char *at = mempcpy(buffer_reserve(out, size), previous, DIGEST_BYTES);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        at = put_number(at, numbers[i]);
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        at = put_number(at, texts[i].size);
        if (texts[i].size)
            at = mempcpy(at, texts[i].data, texts[i].size);
        *at++ = '\0';
    }
    buffer_resize(out, size);
}

struct head history_head_after(const struct head *previous, const struct record *record)
{
    cleanup_buffer struct buffer encoded = {0};
    history_encode(&encoded, previous->hash, record);
    struct head head = {record->seq, record->clock, record->time};
    digest(buffer_span(&encoded), head.hash);
    return head;
}

static struct span hash_of(const struct head *head)
{
    return (struct span){(const char *)head->hash, DIGEST_BYTES};
}

static bool fail_record(struct history *history, int64_t seq, const char *what, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    return database_fail(&history->database,
                         arena_printf(&arena, "record %lld %s", (long long)seq, what), err);
}

/* Leaves `query` on the record's row. */
static bool select_record(struct history *history, int64_t seq, struct query *query,
                          struct error *err)
{
    *query = query_start(&history->database, SELECT_RECORD "WHERE seq = ?");
    query_bind_int(query, seq);
    return query_row(query) || (query_done(query, err) && pruned_fail_missing(history, seq, err));
}

bool history_seek(struct history *history, int64_t seq, struct error *err)
{
    struct pruned pruned;
    bool read = pruned_read(history, &pruned, NULL, err);
    history->head = pruned.through;
    history->head_is_own = false;
    if (!read || seq <= pruned.through.seq)
        return read;
    cleanup_query struct query query = {0};
    if (!select_record(history, seq, &query, err))
        return false;
    struct record record = record_in(&query);
    struct span hash = query_bytes(&query, HASH_COLUMN);
    history->head = (struct head){seq, record.clock, record.time};
    memcpy(history->head.hash, hash.data, MIN(hash.size, DIGEST_BYTES));
    return true;
}

bool history_advance(struct history *history, int64_t through, record_visitor *visit, void *context,
                     struct error *err)
{
    cleanup_query struct query query =
        query_start(&history->database, SELECT_RECORD "WHERE seq > ? ORDER BY seq");
    query_bind_int(&query, history->head.seq);
    while (history->head.seq < through && query_row(&query)) {
        struct record record = record_in(&query);
        if (record.seq != history->head.seq + 1)
            return pruned_fail_missing(history, history->head.seq + 1, err);
        struct head head = history_head_after(&history->head, &record);
        if (!span_equal(hash_of(&head), query_bytes(&query, HASH_COLUMN)))
            return fail_record(history, record.seq, "does not match its hash", err);
        if (visit && !visit(&record, context, err))
            return false;
        history->head = head;
    }
    return query_done(&query, err);
}

bool history_catch_up(struct history *history, record_visitor *visit, void *context,
                      struct error *err)
{
    return history_advance(history, INT64_MAX, visit, context, err);
}

bool history_get(struct history *history, int64_t seq, struct record *record, struct arena *arena,
                 struct error *err)
{
    cleanup_query struct query query = {0};
    if (!select_record(history, seq, &query, err))
        return false;
    *record = record_in(&query);
    record->name.data = arena_span(arena, record->name);
    record->body.data = arena_span(arena, record->body);
    record->note.data = arena_span(arena, record->note);
    return true;
}

bool history_find_marker(struct history *history, enum record_kind kind, const char *name,
                         int64_t *seq, struct error *err)
{
    cleanup_query struct query query =
        query_start(&history->database,
                    "SELECT max(seq) FROM record WHERE kind <= 4 AND kind = ? AND name = ?");
    query_bind_int(&query, kind);
    query_bind_text(&query, span_of(name));
    return query_number(&query, seq, err);
}

bool history_last_seq(struct history *history, int64_t *seq, struct error *err)
{
    return database_run(&history->database, "SELECT max(seq) FROM record", seq, err);
}

/* Only that column, since the record may be megabytes of policy. */
static bool clock_at(struct history *history, int64_t seq, int64_t *clock, struct error *err)
{
    cleanup_query struct query query =
        query_start(&history->database, "SELECT clock FROM record WHERE seq = ?");
    query_bind_int(&query, seq);
    if (!query_row(&query))
        return query_done(&query, err) && pruned_fail_missing(history, seq, err);
    *clock = query_int(&query, 0);
    return true;
}

/* The clock never goes back, so bisecting by seq needs no index. */
bool history_seq_until(struct history *history, int64_t clock, int64_t *seq, struct error *err)
{
    struct pruned pruned;
    int64_t newer, found = 0;
    if (!pruned_read(history, &pruned, NULL, err) || !history_last_seq(history, &newer, err))
        return false;
    for (*seq = pruned.through.seq, newer++; newer - *seq > 1;) {
        int64_t middle = *seq + (newer - *seq) / 2;
        if (!clock_at(history, middle, &found, err))
            return false;
        *(found < clock ? seq : &newer) = middle;
    }
    return true;
}

bool history_seq_before(struct history *history, int64_t age, int64_t *seq, struct error *err)
{
    int64_t last, latest = 0;
    return history_last_seq(history, &last, err) &&
           (!last || clock_at(history, last, &latest, err)) &&
           history_seq_until(history, latest - age, seq, err);
}

/* Changes whenever the file does. SQLite brings it up to date as a transaction begins. */
static unsigned data_version(const struct history *history)
{
    unsigned version = 0;
    sqlite3_file_control(history->database.handle, NULL, SQLITE_FCNTL_DATA_VERSION, &version);
    return version;
}

bool history_has_paused(const struct history *history)
{
    enum {
        PAUSE_MICROSECONDS = 100000
    };
    int64_t clock = clock_microseconds(CLOCK_BOOTTIME) + history->clock_offset;
    return clock - history->head.clock > PAUSE_MICROSECONDS;
}

bool history_lock(struct history *history, record_visitor *visit, void *context, struct error *err)
{
    /* Other sessions should not wait while it reads much. */
    if (history_has_paused(history))
        history->head_is_own = false;
    bool locked = syncer_check(&history->syncer, err) &&
                  presence_check(&history->presence, &history->database, err) &&
                  (history->head_is_own || history_catch_up(history, visit, context, err)) &&
                  database_run(&history->database, "BEGIN IMMEDIATE", NULL, err) &&
                  ((history->head_is_own && history->own_version == data_version(history)) ||
                   history_catch_up(history, visit, context, err));
    history->head_before_writing = history->head;
    history->head_is_own = false;
    return locked;
}

/* Names the run of CLOCK_BOOTTIME that this process reads, which a time namespace shifts. */
static const char *boot_name(struct arena *arena, struct error *err)
{
    cleanup_buffer struct buffer identity = {0};
    struct error ignored;
    if (!file_read_boot_id(&identity, err))
        return NULL;
    if (!file_read(AT_FDCWD, "/proc/self/timens_offsets", 256, &identity, &ignored))
        buffer_add_string(&identity, "no time namespaces");
    return digest_hex(arena, buffer_span(&identity), 32);
}

/* Sets this boot's record, whose `seq` is 0 if it is yet to be appended. */
static bool find_clock(struct history *history, struct record *record, struct arena *arena,
                       struct error *err)
{
    const char *boot = boot_name(arena, err);
    *record = (struct record){0};
    if (!boot || !history_find_marker(history, RECORD_CLOCK, boot, &record->seq, err))
        return false;
    if (record->seq) {
        bool found = history_get(history, record->seq, record, arena, err);
        history->clock_offset = record->link;
        return found;
    }
    /* Only the wall clock can tell how long the machine was off. */
    int64_t elapsed = MAX(0, clock_microseconds(CLOCK_REALTIME) - history->head.time);
    history->clock_offset = history->head.clock + elapsed - clock_microseconds(CLOCK_BOOTTIME);
    *record =
        (struct record){.kind = RECORD_CLOCK, .link = history->clock_offset, .name = span_of(boot)};
    return true;
}

bool history_read_clock(struct history *history, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    return history->simulated_time || find_clock(history, &(struct record){0}, &arena, err);
}

bool history_set_clock(struct history *history, struct error *err)
{
    if (history->simulated_time)
        return true;
    cleanup_arena struct arena arena = {0};
    struct record record;
    return find_clock(history, &record, &arena, err) &&
           (record.seq || history_append_value(history, &record, (struct value){0}, err));
}

int64_t history_now(const struct history *history)
{
    if (history->simulated_time)
        return MAX(history->head.clock + 1, *history->simulated_time);
    int64_t clock = clock_microseconds(CLOCK_BOOTTIME) + history->clock_offset;
    return MAX(history->head.clock, clock);
}

void history_stamp(const struct history *history, struct record *record)
{
    record->seq = history->head.seq + 1;
    record->clock = history_now(history);
    record->time = history->simulated_time ? record->clock : clock_microseconds(CLOCK_REALTIME);
}

static bool insert(struct history *history, const struct record *stamped, struct error *err)
{
    struct head head = history_head_after(&history->head, stamped);
    cleanup_query struct query query =
        query_start(&history->database, "INSERT INTO record VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)");
    query_bind_int(&query, stamped->seq);
    query_bind_int(&query, stamped->kind);
    query_bind_int(&query, stamped->clock);
    query_bind_int(&query, stamped->time);
    query_bind_int(&query, stamped->session);
    query_bind_int(&query, stamped->link);
    query_bind_text(&query, stamped->name);
    query_bind_text(&query, stamped->body);
    query_bind_text(&query, stamped->note);
    query_bind_blob(&query, hash_of(&head));
    if (!query_done(&query, err))
        return false;
    history->head = head;
    history->appended += ROW_BYTES + stamped->name.size + stamped->body.size + stamped->note.size;
    return true;
}

bool history_append(struct history *history, const struct record *stamped, struct error *err)
{
    return insert(history, stamped, err) && seals_follow(history, stamped, err);
}

bool history_append_value(struct history *history, struct record *record, struct value body,
                          struct error *err)
{
    cleanup_buffer struct buffer json = {0};
    if (body.type != VALUE_ABSENT)
        encode_value(&json, body);
    history_stamp(history, record);
    struct record whole = *record;
    whole.body = buffer_span(&json);
    return history_append(history, &whole, err);
}

bool history_commit(struct history *history, struct error *err)
{
    if (!database_commit(&history->database, err))
        return false;
    history->head_is_own = true;
    history->own_version = data_version(history);
    if (!history->simulated_time)
        syncer_touch(&history->syncer);
    if (history->on_commit)
        history->on_commit(history->context);
    return true;
}

void history_abandon(struct history *history)
{
    database_roll_back(&history->database);
    history->has_unsealed |= history->head.seq != history->head_before_writing.seq;
    history->own_seal = 0;
    history->head = history->head_before_writing;
}
