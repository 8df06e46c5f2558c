/* The finder against a plain reading of the view, on a history of every kind of request. */
#include "broker/audit/pursuit.h"
#include "broker/history/encoding.h"
#include "broker/history/inputs.h"
#include "broker/history/sessions.h"
#include "common/file.h"
#include "tests/unit/check.h"

enum {
    RECORDS = 35000, /* so that there is a block of blocks, and more after it */
    SESSIONS = 3,    /* at a time */
};

static struct error err;
static struct arena arena;
static uint64_t seed;
static struct history history;
static char *folder;

static bool one_in(uint64_t count)
{
    return check_random(&seed, count) == 0;
}

#define ANY_OF(...) \
    ((const char *[]){__VA_ARGS__})[check_random(&seed, COUNT_OF(((const char *[]){__VA_ARGS__})))]
#define TEXT(name, string) FIELD(name, value_from_bytes(string, &arena))

/* Mostly one of a few. */
static const char *any_word(void)
{
    if (!one_in(150))
        return ANY_OF("make", "src/a.c", "Read");
    return arena_printf(&arena, "%s%llx%s", ANY_OF("", "Zé", "\"q\":", "\\", "\n\x1b[", "a b", "*"),
                        (unsigned long long)check_random(&seed, 1 << 20),
                        ANY_OF("", "/X", "\",\"command\":\"", "日本"));
}

static struct value any_command(void)
{
    cleanup_buffer struct buffer line = {0};
    for (int i = one_in(200) ? 160 : 0; i > 0; i--)
        buffer_add_string(&line, ANY_OF("é\t", "ab\\", "日本語"));
    buffer_printf(&line, "%s %s", any_word(), any_word());
    return RECORD_OF(&arena, TEXT("command", arena_string(&arena, line.data)),
                     TEXT("program", any_word()), TEXT("effect", ""));
}

static struct value any_input(const char *action)
{
    if (string_equal(action, SHELL_EXEC))
        return any_command();
    struct value args = RECORD_OF(&arena, TEXT("uri", any_word()), TEXT("tool", any_word()));
    if (string_equal(action, MCP_CALL))
        return RECORD_OF(&arena, FIELD("args", args), TEXT("server", any_word()),
                         TEXT("method", ANY_OF("tools/call", "resources/read")),
                         TEXT("tool", any_word()));
    if (string_equal(action, TOOL_CALL))
        return RECORD_OF(&arena, FIELD("args", args), TEXT("tool", any_word()),
                         TEXT("shell", one_in(2) ? any_word() : ""), TEXT("file", any_word()));
    if (starts_with(action, "fs:"))
        return RECORD_OF(&arena, TEXT("path", any_word()));
    bool is_http = string_equal(action, HTTP_REQUEST);
    return RECORD_OF(&arena, TEXT("host", one_in(50) ? "fd00::1234" : any_word()),
                     FIELD("port", value_long(one_in(50) ? 8443 : 443)),
                     TEXT("method", ANY_OF("GET", "POST")), TEXT("scheme", "https"),
                     TEXT("query", is_http && one_in(9) ? any_word() : ""),
                     TEXT("path", is_http ? arena_printf(&arena, "/%s", any_word()) : ""));
}

static int64_t append(struct record record, struct value body, struct value note)
{
    static int64_t time = 1700000000000000;
    cleanup_buffer struct buffer body_json = {0}, note_json = {0};
    encode_value(&body_json, body);
    encode_value(&note_json, note);
    record.body = buffer_span(&body_json);
    record.note = buffer_span(&note_json);
    history_stamp(&history, &record);
    record.time = time += one_in(5000) ? -4000000 : 1000; /* the date is set back now and then */
    CHECK_OK(history_append(&history, &record, &err), err);
    return record.seq;
}

struct session {
    int64_t seq, first_action, latest_action;
    const char *id;
};

static void restart(struct session *session)
{
    const struct value none = value_record(NULL, 0);
    if (session->seq)
        append((struct record){.kind = RECORD_SESSION_END, .name = span_of(session->id)}, none,
               none);
    *session = (struct session){.id = arena_printf(&arena, "%llx", (unsigned long long)seed)};
    session->seq =
        append((struct record){.kind = RECORD_SESSION_START, .name = span_of(session->id)},
               RECORD_OF(&arena, TEXT("agent", ANY_OF("a", "b\"", "c", "an agent's name"))), none);
}

static void request(struct session *session)
{
    const char *action = one_in(4) ? ANY_OF(HTTP_REQUEST, MCP_CALL) : SHELL_EXEC;
    if (one_in(300))
        action = ANY_OF(NET_CONNECT, TOOL_CALL, "fs:read", "fs:write", "fs:delete");
    struct record record = {.kind = one_in(300)   ? RECORD_DENIED
                                    : one_in(900) ? RECORD_HELD
                                                  : RECORD_ALLOWED,
                            .session = session->seq,
                            .link = one_in(40) ? session->first_action : session->latest_action,
                            .name = span_of(action)};
    const char *rules[] = {any_word(), any_word()};
    struct value note = RECORD_OF(
        &arena, FIELD("rules", set_from_bytes(rules, check_random(&seed, 3), &arena)),
        FIELD("agent", one_in(500) ? value_from_bytes(any_word(), &arena) : (struct value){0}),
        FIELD("would_deny", value_bool(record.kind == RECORD_ALLOWED && one_in(700))));
    int64_t id = append(record, any_input(action), note);
    session->first_action = session->first_action ?: id;
    session->latest_action = one_in(5) ? id : session->latest_action;
}

static void run_sql(const char *sql)
{
    CHECK_OK(database_run(&history.database, sql, NULL, &err), err);
}

static void remove_history(struct finder *finder)
{
    finder_close(finder);
    CHECK_OK(history_close(&history, &err), err);
    remove_tree(folder);
    arena_free(&arena);
}

#define cleanup_history CLEANUP(remove_history)

static void make_history(struct finder *finder, int64_t records)
{
    seed = 9;
    folder = arena_string(&arena, "/tmp/weir-finder-XXXXXX");
    CHECK(mkdtemp(folder) && setenv("XDG_STATE_HOME", folder, 1) == 0);
    const char *path = arena_printf(&arena, "%s/history.db", folder);
    CHECK_OK(history_open(&history, path, &err), err);
    struct session sessions[SESSIONS] = {0};
    while (history.head.seq < records) {
        CHECK_OK(history_lock(&history, NULL, NULL, &err), err);
        for (int i = 0; i < 700; i++) {
            struct session *session = &sessions[one_in(30) ? check_random(&seed, SESSIONS) : 0];
            (!session->seq || one_in(1500) ? restart : request)(session);
        }
        CHECK_OK(history_commit(&history, &err), err);
        index_extend(&history);
    }
    CHECK_OK(finder_open(finder, path, &err), err);
}

struct known {
    int64_t id, parent, time, would_deny;
    const char *session, *agent, *action, *verdict, *summary;
    struct value rules;
    const char *whole;           /* the field that the summary may have cut short */
    const char *args, *argument; /* a call's, as JSON, and one of them */
};

typedef VEC(struct known) known_vec;

static void read_all(struct finder *finder, known_vec *all)
{
    cleanup_query struct query row =
        query_start(&finder->database,
                    "SELECT id, parent, (SELECT time FROM record WHERE seq = id), would_deny,"
                    " session, agent, action, coalesce(verdict, 'held'),"
                    " summary || coalesce('?' || nullif(input ->> 'query', ''), ''), rules,"
                    " CASE action WHEN 'shell:exec' THEN input ->> 'command' WHEN 'tool:call' THEN"
                    " coalesce(nullif(input ->> 'shell', ''), input ->> 'file') ELSE"
                    " input ->> 'path' END, nullif(input -> 'args', '[]'), input ->> '$.args.tool'"
                    " FROM actions ORDER BY id");
#define COLUMN(number) arena_span(&arena, query_bytes(&row, number))
    while (query_row(&row))
        vec_push(all, (struct known){query_int(&row, 0), query_int(&row, 1), query_int(&row, 2),
                                     query_int(&row, 3), COLUMN(4), COLUMN(5), COLUMN(6), COLUMN(7),
                                     COLUMN(8), decode_value(span_of(COLUMN(9)), &arena),
                                     COLUMN(10), COLUMN(11), COLUMN(12)});
    CHECK_OK(query_done(&row, &err), err);
}

static bool admits(struct string_list list, const char *value)
{
    for (size_t i = 0; i < list.count; i++)
        if (string_equal(list.items[i], value))
            return true;
    return !list.count;
}

static bool has_text(const struct known *row, const char *text)
{
    cleanup_buffer struct buffer spelt = {0};
    if (*row->args) {
        encode_string(&spelt, span_of(text));
        buffer_resize(&spelt, spelt.size - 1);
    }
    return strcasestr(row->summary, text) || strcasestr(row->whole, text) ||
           (*row->args && strcasestr(row->args, spelt.data + 1));
}

static bool matches(const struct known *row, const struct selection *only, struct page page)
{
    bool has_rule = !only->rules.count;
    for (size_t i = 0; i < only->rules.count; i++) {
        struct value rule = value_string(span_of(only->rules.items[i]));
        has_rule |= value_set_contains(&row->rules, &rule);
    }
    return has_rule && row->id > page.after && row->id < (page.before ?: INT64_MAX) &&
           (!page.parent || row->parent == page.parent) && admits(only->sessions, row->session) &&
           admits(only->agents, row->agent) && admits(only->actions, row->action) &&
           (admits(only->verdicts, row->verdict) ||
            (row->would_deny && admits(only->verdicts, "would-deny"))) &&
           row->time >= only->since && row->time < (only->until ?: INT64_MAX) &&
           (!only->text || has_text(row, only->text));
}

static bool is_plain(const struct known *row)
{
    return string_equal(row->action, SHELL_EXEC) && string_equal(row->verdict, "allow") &&
           !row->would_deny && strspn(row->summary, "makesrc/.Rd ") == strlen(row->summary) &&
           !strpbrk(row->agent, "0123456789");
}

static const struct known *any_odd_row(const known_vec *all)
{
    CHECK(all->items);
    for (;;) {
        const struct known *row = &all->items[check_random(&seed, all->count)];
        bool is_common = is_plain(row) || (!strpbrk(row->summary, "0123456789") &&
                                           strchr("hm", row->action[0]) && row->verdict[0] == 'a');
        if (!is_common || one_in(300))
            return row;
    }
}

static struct string_list one_or_two(const char *first, const char *second)
{
    const char *both[] = {first, second};
    return (struct string_list){arena_copy(&arena, both, 2, sizeof *both), 1 + one_in(3)};
}

/* Whole characters, in either case, and often the last of a summary that is cut short. */
static const char *any_part_of(const char *summary)
{
    size_t size = strlen(summary), start = size - 1 - check_random(&seed, MIN(size, 30));
    size_t end = one_in(2) ? size : start + 1 + check_random(&seed, size - start);
    while ((summary[start] & 0xC0) == 0x80)
        start--;
    while ((summary[end] & 0xC0) == 0x80)
        end++;
    char *part =
        arena_string(&arena, arena_span(&arena, (struct span){summary + start, end - start}));
    for (char *c = part; *c; c++)
        *c ^= (*c | 0x20) >= 'a' && (*c | 0x20) <= 'z' && one_in(3) ? 0x20 : 0;
    return part;
}

static struct selection selection_like(const struct known *row, const struct known *other)
{
    const char *text = ANY_OF(row->summary, row->whole, row->argument);
    struct selection only = {.text = one_in(2) ? any_part_of(*text ? text : row->summary) : NULL};
    if (one_in(4))
        only.sessions = one_or_two(row->session, one_in(4) ? "none" : other->session);
    if (one_in(4))
        only.agents = one_or_two(row->agent, other->agent);
    if (one_in(3))
        only.actions = one_or_two(row->action, other->action);
    if (one_in(3))
        only.verdicts =
            one_or_two(row->would_deny && one_in(2) ? "would-deny" : row->verdict, other->verdict);
    if (one_in(3) && row->rules.set.count) {
        struct span rule = row->rules.set.items[check_random(&seed, row->rules.set.count)].string;
        only.rules = one_or_two(arena_span(&arena, rule), "none");
    }
    only.since = one_in(4) ? row->time - (int64_t)check_random(&seed, 2) * 900000 : 0;
    only.until = one_in(4) ? row->time + 1 : 0;
    return only;
}

static bool add_id(sqlite3_stmt *row, void *ids, struct error *unused)
{
    (void)unused;
    CHECK(sqlite3_txn_state(sqlite3_db_handle(row), "main") == SQLITE_TXN_NONE);
    CHECK_STRING(sqlite3_column_name(row, 0), "id");
    buffer_printf(ids, "%lld ", sqlite3_column_int64(row, 0));
    return true;
}

static void compare(struct finder *finder, int rounds)
{
    cleanup_vec known_vec all = {0};
    read_all(finder, &all);
    for (int round = 0; round < rounds; round++) {
        const struct known *row = any_odd_row(&all);
        struct selection only = selection_like(row, any_odd_row(&all));
        struct page page = {.most = one_in(20) ? 600 : 5, .newest_first = one_in(2)};
        /* So that a common value does not fill the page before the row is reached. */
        if (one_in(2) && page.newest_first)
            page.before = row->id + 1 + (int64_t)check_random(&seed, 3);
        else if (one_in(2))
            page.after = row->id - 1 - (int64_t)check_random(&seed, 3);
        page.parent = one_in(6) ? row->parent : 0;
        cleanup_buffer struct buffer found = {0}, expected = {0};
        for (size_t i = 0, count = 0; i < all.count && (int64_t)count < page.most; i++) {
            const struct known *each = &all.items[page.newest_first ? all.count - 1 - i : i];
            if (matches(each, &only, page) && ++count)
                buffer_printf(&expected, "%lld ", (long long)each->id);
        }
        CHECK_OK(finder_walk(finder, &only, page, add_id, &found, &err), err);
        if (!span_equal(buffer_span(&found), buffer_span(&expected)))
            FAIL("%s\nfound %s\nand not %s", pursuit_sql(&only, page, &arena),
                 buffer_string(&found), buffer_string(&expected));
    }
}

static int64_t records_to_read(struct finder *finder, struct selection only, int64_t parent)
{
    struct pursuit pursuit;
    struct page indexed = {.before = RECORDS & ~1023, .parent = parent};
    CHECK_OK(pursuit_start(&pursuit, &finder->database, &only, indexed, &arena, &err), err);
    for (int64_t count = 0;;) {
        struct seq_range range;
        CHECK_OK(pursuit_next(&pursuit, &range, &err), err);
        if (range_is_empty(range))
            return count;
        count += range.last - range.first + 1;
    }
}

TEST(it_finds_what_the_view_has_and_reads_little_else)
{
    cleanup_history struct finder finder = {0};
    make_history(&finder, RECORDS);
    compare(&finder, 700);

    struct string_list absent = {(const char *[]){"absent"}, 1};
    CHECK(records_to_read(&finder, (struct selection){.agents = absent}, 0) <= 64);
    CHECK(records_to_read(&finder, (struct selection){.rules = absent}, 0) <= 64);
    CHECK(records_to_read(&finder, (struct selection){.sessions = absent}, 0) == 0);
    CHECK(records_to_read(&finder, (struct selection){.text = "no such text"}, 0) == 0);
    CHECK(records_to_read(&finder, (struct selection){.until = 1}, 0) == 0);
    CHECK(records_to_read(&finder, (struct selection){0}, 100) <= 2 * NEAR_RECORDS);
    struct string_list denied = {(const char *[]){"deny"}, 1};
    CHECK(records_to_read(&finder, (struct selection){.verdicts = denied}, 0) < RECORDS / 6);
}

TEST(what_the_index_lacks_is_read_from_the_records)
{
    cleanup_history struct finder finder = {0};
    make_history(&finder, 6000);
    CHECK_OK(index_forget(&history.database, 1500, &err), err);
    run_sql("DELETE FROM record WHERE seq <= 1500 AND kind > 4 AND seq % 100");
    run_sql("UPDATE synopsis SET bits = x'00' WHERE id / 1024 = 3");
    compare(&finder, 150);
}

static int64_t first_hidden(int64_t from, int64_t to)
{
    struct index_check check = {{&history.database}};
    for (int64_t seq = from; seq <= to; seq++) {
        cleanup_arena struct arena own = {0};
        struct record record;
        CHECK_OK(history_get(&history, seq, &record, &own, &err), err);
        CHECK_OK(index_check_record(&check, &record, &err), err);
    }
    CHECK_OK(index_check_finish(&check, &err), err);
    return check.hidden;
}

TEST(any_bit_that_is_cleared_in_the_index_is_noticed)
{
    cleanup_history struct finder finder = {0};
    make_history(&finder, 3000);
    CHECK_INT(first_hidden(1, 3000), 0);
    for (int cleared = 0; cleared < 40;) {
        sqlite3_blob *blob;
        run_sql("BEGIN");
        CHECK(!sqlite3_blob_open(history.database.handle, "main", "synopsis", "bits", 2045, 1,
                                 &blob));
        unsigned char byte;
        int at = (int)check_random(&seed, one_in(4) ? 150 : sizeof(struct synopsis));
        CHECK(!sqlite3_blob_read(blob, &byte, 1, at));
        CHECK(!sqlite3_blob_write(blob, &(unsigned char){byte & (byte - 1)}, 1, at));
        CHECK(!sqlite3_blob_close(blob));
        if (byte && ++cleared)
            CHECK_INT(first_hidden(1000, 2100), 1024);
        run_sql("ROLLBACK");
    }
    /* As a prune that is under way leaves it. */
    run_sql("DELETE FROM record WHERE seq < 1024");
    CHECK_INT(first_hidden(1024, 3000), 0);
}

static bool add_change(struct change change, sqlite3_stmt *row, void *text, struct error *unused)
{
    (void)unused;
    CHECK(row ? sqlite3_column_int64(row, 0) == change.id : change.kind == CHANGE_GONE);
    buffer_printf(text, "%c%lld ", "neg"[change.kind], (long long)change.id);
    return true;
}

static const char *changes_after(struct finder *finder, const struct selection *only,
                                 int64_t *cursor, int64_t most)
{
    cleanup_buffer struct buffer text = {0};
    CHECK_OK(finder_changes(finder, only, cursor, most, add_change, &text, &err), err);
    return arena_span(&arena, buffer_span(&text));
}

TEST(changes_come_once_and_in_order)
{
    cleanup_history struct finder finder = {0};
    make_history(&finder, 0);
    const struct value none = value_record(NULL, 0);
    const struct record steps[] = {
        {2, RECORD_ALLOWED, .name = SPAN(SHELL_EXEC)},
        {3, RECORD_HELD, .name = SPAN(MCP_CALL)},
        {4, RECORD_ALLOWED, .name = SPAN(SHELL_EXEC)},
        {5, RECORD_RESPONSE, .link = 4},
        {6, RECORD_RELEASED, .link = 3, .name = SPAN("3")},
        {7, RECORD_DENIED, .name = SPAN(MCP_CALL)},
        {8, RECORD_FAILED, .link = 2},
    };
    const struct selection all = {0}, calls = {.actions = {(const char *[]){MCP_CALL}, 1}};
    int64_t cursor = 0;
    restart(&(struct session){0});
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        CHECK_INT(append(steps[i], none, none), steps[i].seq);
        if (steps[i].kind == RECORD_HELD)
            CHECK_STRING(changes_after(&finder, &all, &cursor, 0), "n2 n3 ");
    }
    CHECK_STRING(changes_after(&finder, &calls, &(int64_t){cursor}, 0), "g3 n7 ");
    CHECK_STRING(changes_after(&finder, &all, &(int64_t){cursor}, 0), "n4 g3 n7 e2 ");
    CHECK_STRING(changes_after(&finder, &all, &cursor, 1), "n4 ");
    CHECK_STRING(changes_after(&finder, &all, &cursor, 1), "e4 ");
    cursor = 8;
    cleanup_buffer struct buffer many = {0};
    for (int i = 0; i < 600; i++)
        buffer_printf(&many, "n%lld ", (long long)append(steps[0], none, none));
    CHECK_STRING(changes_after(&finder, &all, &cursor, 0), many.data);
    CHECK_STRING(changes_after(&finder, &all, &cursor, 0), "");
}

static struct value any_set(void)
{
    return set_from_bytes((const char *[]){"x"}, one_in(2), &arena);
}

TEST(a_commands_input_reads_back_whole)
{
    cleanup_history struct finder finder = {0};
    make_history(&finder, 0);
    for (int round = 0; round < 200; round++) {
        const char *program = ANY_OF("git", "./a \"b\"", "", "é");
        struct value input = RECORD_OF(
            &arena, FIELD("ancestor_effects", any_set()), FIELD("ancestors", any_set()),
            FIELD("args", any_set()), TEXT("caller", ANY_OF("", "sh")), TEXT("command", any_word()),
            TEXT("cwd", ANY_OF(".", "", "./src")), TEXT("effect", ANY_OF("", "git:push")),
            FIELD("flags", any_set()), TEXT("name", ANY_OF(program, "", "other")),
            TEXT("operation", ANY_OF("", "1")), TEXT("program", program),
            TEXT("program_path",
                 arena_printf(&arena, "%s%s", ANY_OF("/usr/bin/", "/bin/"), program)),
            TEXT("script", ANY_OF("", "./s")), FIELD("self_reported", value_bool(one_in(2))),
            TEXT("subcommand", ANY_OF("", "push")), TEXT("tree", "t"));
        cleanup_buffer struct buffer whole = {0}, stored = {0};
        encode_value(&whole, input);
        input_encode(&stored, SHELL_EXEC, input);
        struct record record = {
            .kind = RECORD_ALLOWED, .name = SPAN(SHELL_EXEC), .body = buffer_span(&stored)};
        CHECK_STRING(input_as_json(&record, &arena).data, whole.data);
        append(record, value_foreign(record.body), value_record(NULL, 0));
        cleanup_query struct query row =
            query_start(&finder.database, "SELECT input FROM actions ORDER BY id DESC");
        CHECK(query_row(&row));
        CHECK_STRING(COLUMN(0), whole.data);
    }
}
