#include "broker/cli/log/listing/entry.h"

#include "broker/cli/rows.h"
#include "common/text/text.h"

/* The columns that a listing shows. */
enum field {
    ID,
    PARENT,
    TIME,
    ENDED,
    SESSION,
    AGENT,
    ACTION,
    SUMMARY,
    OUTPUT,
    VERDICT,
    STATE,
    RULES,
    REASON,
    WOULD_DENY,
    APPROVAL,
    APPROVER,
    FIELDS
};

/* Every row has the same columns, so they are looked for once. */
static int column_of(sqlite3_stmt *row, enum field field)
{
    static const char *const names[FIELDS] = {
        "id",     "parent",  "time",  "ended", "session", "agent",      "action",   "summary",
        "output", "verdict", "state", "rules", "reason",  "would_deny", "approval", "approver"};
    static int after[FIELDS];
    for (int column = 0; !after[field]; column++) {
        if (string_equal(sqlite3_column_name(row, column), names[field]))
            after[field] = column + 1;
    }
    return after[field] - 1;
}

static struct span text_in(sqlite3_stmt *row, enum field field)
{
    return query_bytes(&(struct query){.statement = row}, column_of(row, field));
}

static int64_t number_in(sqlite3_stmt *row, enum field field)
{
    return sqlite3_column_int64(row, column_of(row, field));
}

static json_t *json_in(sqlite3_stmt *row, enum field field)
{
    struct span text = text_in(row, field);
    return text.size ? json_loadb(text.data, text.size, JSON_ALLOW_NUL, NULL) : NULL;
}

struct texts {
    struct span time, ended, session, agent, json, verdict, outcome, summary, remark;
};

static struct log_entry *pack(struct log_entry head, const struct texts *texts)
{
    const struct span in_order[] = {texts->time,    texts->ended,   texts->session, texts->agent,
                                    texts->verdict, texts->outcome, texts->summary, texts->remark};
    cleanup_buffer struct buffer strings = {0};
    for (size_t i = 0; i < COUNT_OF(in_order); i++) {
        text_add_printable(&strings, in_order[i], ESCAPE_NEWLINES);
        buffer_add_char(&strings, 0);
    }
    buffer_add(&strings, texts->json.data, texts->json.size);

    head.size = sizeof head + strings.size + 1;
    struct log_entry *entry = allocate(head.size);
    *entry = head;
    const char *next = memcpy(entry->strings, strings.data, strings.size);
    const char **members[] = {&entry->time,    &entry->ended,   &entry->session,
                              &entry->agent,   &entry->verdict, &entry->outcome,
                              &entry->summary, &entry->remark,  &entry->json};
    for (size_t i = 0; i < COUNT_OF(members); next += strlen(next) + 1)
        *members[i++] = next;
    return entry;
}

static void add_outcome(struct buffer *out, sqlite3_stmt *row)
{
    json_auto_t *output = json_in(row, OUTPUT);
    json_t *status = json_object_get(output, "status");
    struct span action = text_in(row, ACTION), state = text_in(row, STATE);
    if (json_is_integer(status))
        buffer_printf(out, "%s %lld", span_is(action, "http:request") ? "HTTP" : "exit",
                      (long long)json_integer_value(status));
    else if (span_is(state, "done") &&
             (span_is(action, "mcp:call") || span_is(action, "tool:call")))
        buffer_add_string(out, json_is_true(json_object_get(output, "ok")) ? "ok" : "error");
    else
        buffer_add(out, state.data, state.size);
}

static void add_summary(struct buffer *out, sqlite3_stmt *row)
{
    enum {
        LONGEST = 500 /* characters, where the view cuts it */
    };
    struct span summary = text_in(row, SUMMARY);
    size_t characters = utf8_count(summary);
    /* That is how a remark starts, and the agent must not pass its own off as an approval. */
    for (const char *found; (found = span_find(summary, SPAN("  [")));) {
        buffer_printf(out, "%.*s  \\x5b", (int)(found - summary.data), summary.data);
        summary = span_after(summary, found + 3 - summary.data);
    }
    buffer_add(out, summary.data, summary.size);
    buffer_add_string(out, characters < LONGEST ? "" : "…");
}

static void add_grounds(struct buffer *out, sqlite3_stmt *row)
{
    struct span reason = text_in(row, REASON);
    bool would_deny = number_in(row, WOULD_DENY);
    bool is_against = would_deny || !span_is(text_in(row, VERDICT), "allow");
    json_auto_t *rules = is_against ? json_in(row, RULES) : NULL;
    buffer_add_string(out, would_deny ? "would deny: " : "");
    for (size_t i = 0; i < json_array_size(rules); i++)
        buffer_printf(out, "%s%s", i ? ", " : "",
                      json_string_value(json_array_get(rules, i)) ?: "");
    if (!json_array_size(rules) && reason.size)
        buffer_add(out, reason.data, reason.size);
    else if (!json_array_size(rules) && is_against)
        buffer_add_string(out, "no permit");
}

/* The user is what Weir knows; the name is only what they gave. */
static void add_approver(struct buffer *out, struct database *database, sqlite3_stmt *row)
{
    struct span user = text_in(row, APPROVER);
    if (!user.size)
        return;
    cleanup_query struct query query =
        query_start(database, "SELECT iif(answer = 'allow', 'approved', 'refused'),"
                              " coalesce(' (' || \"by\" || ')', '') FROM approvals WHERE id = ?");
    query_bind_int(&query, number_in(row, APPROVAL));
    bool is_known = query_row(&query);
    struct span answer = is_known ? query_bytes(&query, 0) : SPAN("answered");
    struct span name = is_known ? query_bytes(&query, 1) : SPAN("");
    buffer_printf(out, "%s%.*s by %.*s%.*s", out->size ? "; " : "", SPAN_ARG(answer),
                  SPAN_ARG(user), SPAN_ARG(name));
}

struct log_entry *entry_of_action(struct database *database, sqlite3_stmt *row, bool as_json)
{
    cleanup_buffer struct buffer json = {0}, outcome = {0}, summary = {0}, remark = {0};
    if (as_json) {
        row_as_json(&json, row);
    } else {
        add_outcome(&outcome, row);
        add_summary(&summary, row);
        add_grounds(&remark, row);
        add_approver(&remark, database, row);
    }
    struct span state = text_in(row, STATE);
    struct log_entry head = {.id = number_in(row, ID),
                             .parent = number_in(row, PARENT),
                             .is_open = span_is(state, "running") || span_is(state, "held"),
                             .would_deny = number_in(row, WOULD_DENY)};
    return pack(
        head, &(struct texts){text_in(row, TIME), text_in(row, ENDED), text_in(row, SESSION),
                              text_in(row, AGENT), buffer_span(&json), text_in(row, VERDICT),
                              buffer_span(&outcome), buffer_span(&summary), buffer_span(&remark)});
}

bool entry_find(struct database *database, int64_t id, bool as_json, struct log_entry **entry,
                struct error *err)
{
    cleanup_query struct query query = query_start(database, "SELECT * FROM actions WHERE id = ?");
    query_bind_int(&query, id);
    *entry = query_row(&query) ? entry_of_action(database, query.statement, as_json) : NULL;
    return query_done(&query, err);
}

struct query entry_query_hits(struct database *database)
{
    return query_start(database,
                       "SELECT id, action, time, session,"
                       " (SELECT agent FROM sessions WHERE id = h.session), name, message"
                       " FROM limit_hits h WHERE +id BETWEEN ?1 AND ?2"
                       " AND (SELECT time >= ?3 AND time < ?4 FROM record WHERE seq = h.id)");
}

struct log_entry *entry_of_hit(const struct query *hit)
{
    return pack((struct log_entry){.id = query_int(hit, 0), .parent = query_int(hit, 1)},
                &(struct texts){query_bytes(hit, 2), SPAN(""), query_bytes(hit, 3),
                                query_bytes(hit, 4), SPAN(""), SPAN("limit"), query_bytes(hit, 5),
                                query_bytes(hit, 6), SPAN("")});
}

void entries_free(entry_vec *entries)
{
    VEC_EACH (entry, entries)
        free(*entry);
    free(entries->items);
    *entries = (entry_vec){0};
}
