/* Whatever a call holds, rules see live what they will see on replay, SQLite can read what is
 * stored, and a known secret is in neither. */
#include <sqlite3.h>

#include "broker/history/encoding.h"
#include "broker/mcp/record.h"

#define KNOWN "hush!"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool sqlite_reads(struct span json)
{
    static sqlite3 *database;
    static sqlite3_stmt *query;
    if (!database) {
        sqlite3_open(":memory:", &database);
        sqlite3_prepare_v2(database, "SELECT json_valid(?)", -1, &query, NULL);
    }
    sqlite3_bind_text(query, 1, json.data, (int)json.size, SQLITE_TRANSIENT);
    bool valid = sqlite3_step(query) == SQLITE_ROW && sqlite3_column_int(query, 0);
    sqlite3_reset(query);
    return valid;
}

static void check(struct span json)
{
    cleanup_arena struct arena arena = {0};
    struct secret_value known = {.value = KNOWN, .key_id = "", .session = ""};
    const struct censor censor = {&(struct token_key){{1}}, {&known, 1}, &arena};
    struct recorded recorded = record_of_json(&censor, json);
    struct value text = record_text(&censor, json);
    if (text.type == VALUE_ABSENT)
        text = value_bool(false);
    struct value live = RECORD_OF(&arena, FIELD("args", recorded.seen), FIELD("text", text));
    cleanup_buffer struct buffer stored = {0};
    encode_value(&stored, value_with_field(&arena, live, SPAN("args"), recorded.stored));
    struct value replayed = decode_value(buffer_span(&stored), &arena);
    if (value_compare(&live, &replayed) || !sqlite_reads(buffer_span(&stored)) ||
        strstr(stored.data, KNOWN))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const frames[][2] = {
        {"", ""},
        {"{\"a\":[", "]}"},
        {"{\"text\":\"", "\"}"},
        {"{\"text\":\"password=", KNOWN "\"}"},
        {"{\"", "\":\"" KNOWN "\"}"},
    };
    for (size_t i = 0; i < COUNT_OF(frames); i++) {
        cleanup_buffer struct buffer json = {0};
        buffer_add_string(&json, frames[i][0]);
        buffer_add(&json, data, size);
        buffer_add_string(&json, frames[i][1]);
        check(buffer_span(&json));
    }
    return 0;
}
