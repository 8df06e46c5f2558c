#include "broker/audit/ui/content.h"

#include "broker/authoring/hindsight/hindsight.h"
#include "broker/authoring/hindsight/why.h"
#include "broker/cli/rows.h"
#include "broker/history/pruned.h"
#include "common/members.h"
#include "common/order.h"
#include "common/version.h"

enum {
    LISTED_VALUE_BYTES = 4096,
    MOST_CHILDREN = 500,
    MOST_ANCESTORS = 200,
};

static json_t *first_column(sqlite3_stmt *row)
{
    return json_of_text((const char *)sqlite3_column_text(row, 0) ?: "");
}

/* `parameter` is NULL if `sql` has none. */
static json_t *list_rows(struct finder *finder, const char *sql, const char *parameter,
                         json_t *(*convert)(sqlite3_stmt *), struct error *err)
{
    json_auto_t *list = json_array();
    cleanup_query struct query query = query_start(&finder->database, sql);
    if (parameter)
        query_bind_text(&query, span_of(parameter));
    while (query_row(&query))
        json_array_append_new(list, convert(query.statement));
    return query_done(&query, err) ? take_pointer(&list) : NULL;
}

/* The other columns would put into an exported file what its sender cannot see there. */
#define SESSION_COLUMNS                                                                      \
    "s.id, time, s.name, agent, user, host, workspace, isolation, observe, policy, ending, " \
    "status, ended_by"
#define APPROVAL_COLUMNS \
    "id, rules, answer, answered, user, \"by\", via, reason, seconds, scope, revoked, revoked_by"

#define LATEST_STARTS                                                                           \
    "FROM record WHERE seq IN (SELECT seq FROM record INDEXED BY record_marker WHERE kind <= 4" \
    " AND kind = 3 ORDER BY +seq DESC LIMIT 1000)"

json_t *content_overview(struct finder *finder, bool can_answer, struct error *err)
{
    static const char latest_sessions[] =
        "SELECT " SESSION_COLUMNS " FROM (SELECT seq, name " LATEST_STARTS
        ") l CROSS JOIN sessions s"
        " ON s.id = l.name ORDER BY l.seq DESC";
    /* A call may name an agent of its own, which only its record tells. */
    static const char latest_agents[] =
        "SELECT json_extract(body, '$.agent') " LATEST_STARTS " UNION"
        " SELECT json_extract(note, '$.agent') FROM record WHERE seq > (SELECT max(seq) FROM"
        " record) - 10000 AND note LIKE '{\"agent\":%' ORDER BY 1 LIMIT 1000";
    json_auto_t *sessions = list_rows(finder, latest_sessions, NULL, row_to_json, err);
    json_auto_t *agents =
        sessions ? list_rows(finder, latest_agents, NULL, first_column, err) : NULL;
    json_auto_t *rules =
        agents ? list_rows(finder, "SELECT DISTINCT id FROM rules ORDER BY id LIMIT 10000", NULL,
                           first_column, err)
               : NULL;
    json_auto_t *hits =
        rules ? list_rows(finder, "SELECT * FROM limit_hits ORDER BY +id DESC LIMIT 1000", NULL,
                          row_to_json, err)
              : NULL;
    struct pruned pruned;
    if (!hits || !pruned_read_from(&finder->database, &pruned, NULL, err))
        return NULL;
    return json_pack("{so ss sb sO sO s[ssssssss] s[ssss] sO sO sI}", "history",
                     json_of_text(finder->database.path), "version", WEIR_VERSION, "can_answer",
                     can_answer, "sessions", sessions, "agents", agents, "actions", "shell:exec",
                     "http:request", "net:connect", "mcp:call", "tool:call", "fs:read", "fs:write",
                     "fs:delete", "verdicts", "allow", "deny", "held", "would-deny", "rules", rules,
                     "limit_hits", hits, "pruned_through", (json_int_t)pruned.through.seq);
}

json_t *content_abridged(sqlite3_stmt *row)
{
    json_t *action = row_to_json(row);
    for (int column = 0; column < sqlite3_column_count(row); column++) {
        const char *name = sqlite3_column_name(row, column);
        if ((string_equal(name, "input") || string_equal(name, "output")) &&
            sqlite3_column_bytes(row, column) > LISTED_VALUE_BYTES) {
            json_object_set_new(action, name, json_null());
            json_object_set_new(action, "abridged", json_true());
        }
    }
    return action;
}

static bool add_abridged(sqlite3_stmt *row, void *list, struct error *err)
{
    (void)err;
    json_array_append_new(list, content_abridged(row));
    return true;
}

static bool add_whole(sqlite3_stmt *row, void *list, struct error *err)
{
    (void)err;
    json_array_append_new(list, row_to_json(row));
    return true;
}

static json_t *reversed(json_t *list)
{
    json_t *result = json_array();
    for (size_t i = json_array_size(list); i-- > 0;)
        json_array_append(result, json_array_get(list, i));
    return result;
}

json_t *content_actions(struct finder *finder, const struct selection *selection, struct page page,
                        bool *more, struct error *err)
{
    json_auto_t *list = json_array();
    size_t most = page.most++;
    if (!finder_walk(finder, selection, page, add_abridged, list, err))
        return NULL;
    *more = json_array_remove(list, most) == 0;
    return page.newest_first ? reversed(list) : take_pointer(&list);
}

/* Adds nothing if there is no such action, as after pruning. */
static bool add_action(json_t *list, struct finder *finder, int64_t id, action_visitor *add,
                       struct error *err)
{
    return id < 1 || id == INT64_MAX ||
           finder_walk(finder, &(struct selection){0}, (struct page){id - 1, id + 1, 1}, add, list,
                       err);
}

static json_t *find_ancestors(struct finder *finder, json_t *action, struct error *err)
{
    json_auto_t *upwards = json_array();
    for (size_t i = 0; action && i < MOST_ANCESTORS; action = json_array_get(upwards, i++)) {
        if (!add_action(upwards, finder, number_in(action, "parent"), add_abridged, err))
            return NULL;
    }
    return reversed(upwards);
}

static json_t *only_row(struct query *query, struct error *err)
{
    json_auto_t *row = query_row(query) ? row_to_json(query->statement) : json_null();
    return query_done(query, err) ? take_pointer(&row) : NULL;
}

json_t *content_session(struct finder *finder, const char *id, struct error *err)
{
    cleanup_query struct query query =
        query_start(&finder->database, "SELECT " SESSION_COLUMNS " FROM sessions s WHERE id = ?");
    query_bind_text(&query, span_of(id));
    return only_row(&query, err);
}

json_t *content_approval(struct finder *finder, int64_t id, struct error *err)
{
    cleanup_query struct query query =
        query_start(&finder->database, "SELECT " APPROVAL_COLUMNS " FROM approvals WHERE id = ?");
    query_bind_int(&query, id);
    return only_row(&query, err);
}

json_t *content_policy(struct finder *finder, const char *hash, struct error *err)
{
    return list_rows(
        finder,
        "WITH loaded AS (SELECT * FROM policies WHERE policy = ?) SELECT file, text FROM"
        " (SELECT file, text, since, part FROM loaded UNION ALL"
        "  SELECT NULL, macros, since, part FROM loaded WHERE macros <> '')"
        " GROUP BY file, text ORDER BY file ISNULL, min(since), part",
        hash, row_to_json, err);
}

json_t *content_detail(struct finder *finder, int64_t id, struct error *err)
{
    json_auto_t *found = json_array();
    if (!add_action(found, finder, id, add_whole, err))
        return NULL;
    json_t *action = json_array_get(found, 0);
    if (!action) {
        error_set(err, "this history has no action %lld", (long long)id);
        err->code = ENOENT;
        return NULL;
    }
    bool more = false;
    json_auto_t *children =
        string_equal(text_in(action, "action"), "shell:exec")
            ? content_actions(finder, &(struct selection){0},
                              (struct page){id, .most = MOST_CHILDREN, .parent = id}, &more, err)
            : json_array();
    json_auto_t *ancestors = children ? find_ancestors(finder, action, err) : NULL;
    json_auto_t *approval =
        ancestors ? content_approval(finder, number_in(action, "approval"), err) : NULL;
    json_auto_t *session =
        approval ? content_session(finder, text_in(action, "session"), err) : NULL;
    return session ? json_pack("{sO sO sO sb sO sO}", "action", action, "ancestors", ancestors,
                               "children", children, "more_children", more, "approval", approval,
                               "session", session)
                   : NULL;
}

typedef VEC(int64_t) action_ids;

/* The `reason` beside an event may quote it. */
static void keep_cited(json_t *condition, const struct extract *extract, action_ids *ids)
{
    json_t *events = json_object_get(condition, "events");
    size_t count = json_array_size(events);
    for (size_t i = count; i-- > 0;) {
        int64_t id = number_in(json_array_get(events, i), "id");
        if (extract_has_action(extract, id))
            vec_push(ids, id);
        else
            json_array_remove(events, i);
    }
    if (json_array_size(events) == count)
        return;
    json_object_set_new(condition, "left_out",
                        json_integer((json_int_t)(count - json_array_size(events))));
    json_object_set_new(condition, "reason", json_null());
}

/* Of rules, or of conditions. */
static void gather_cited(json_t *parts, const struct extract *extract, action_ids *ids)
{
    for (size_t i = 0; i < json_array_size(parts); i++) {
        keep_cited(json_array_get(parts, i), extract, ids);
        gather_cited(json_object_get(json_array_get(parts, i), "conditions"), extract, ids);
    }
}

json_t *content_why(struct finder *finder, int64_t id, struct error *err)
{
    return content_why_within(finder, id, NULL, err);
}

json_t *content_why_within(struct finder *finder, int64_t id, const struct extract *extract,
                           struct error *err)
{
    cleanup_snapshot struct snapshot snapshot = {0};
    if (!snapshot_open(&snapshot, finder->database.path, err))
        return NULL;
    json_auto_t *why = why_explain(&snapshot, id, err);
    if (!why) {
        err->code = snapshot.history.database.damaged ? EIO : ENOENT;
        return NULL;
    }
    cleanup_vec action_ids ids = {0};
    gather_cited(json_object_get(why, "explained"), extract, &ids);
    if (ids.count)
        qsort(ids.items, ids.count, sizeof *ids.items, order_ids_at);
    json_t *deciding = json_array();
    json_object_set_new(why, "deciding", deciding);
    VEC_EACH (cited, &ids) {
        bool is_new = cited == ids.items || *cited != cited[-1];
        if (is_new && !add_action(deciding, finder, *cited, add_abridged, err))
            return NULL;
    }
    return take_pointer(&why);
}
