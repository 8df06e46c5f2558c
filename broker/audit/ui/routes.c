#include "broker/audit/ui/routes.h"

#include <strings.h>

#include "broker/api/params.h"
#include "broker/audit/ui/budgets.h"
#include "broker/audit/ui/content.h"
#include "broker/audit/ui/review.h"
#include "net-gateway/http/target.h"

enum {
    USUAL_PAGE = 200,
    LARGEST_PAGE = 2000,
    MOST_CHANGES = 4000, /* records */
    MOST_PARAMETERS = 200,
};

struct call {
    struct served_history history;
    const struct request *request;
    struct span body;
    struct route_query query;
    struct finder finder;
};

/* Gives the error that a callee has set a status. */
static json_t *refuse(struct error *err, int status)
{
    err->code = status;
    return NULL;
}

static const char *decode(struct span text, struct arena *arena)
{
    char *spaced = arena_span(arena, text);
    for (char *plus = spaced; (plus = strchr(plus, '+'));)
        *plus = ' ';
    cleanup_buffer struct buffer decoded = {0};
    percent_decode(&decoded, span_of(spaced));
    return memchr(buffer_string(&decoded), 0, decoded.size)
               ? NULL
               : arena_span(arena, buffer_span(&decoded));
}

static bool take_parameter(struct route_query *query, const char *name, const char *value,
                           struct arena *arena, struct error *err)
{
    int64_t *number = string_equal(name, "id")       ? &query->id
                      : string_equal(name, "limit")  ? &query->limit
                      : string_equal(name, "before") ? &query->before
                      : string_equal(name, "after")  ? &query->after
                                                     : NULL;
    if (number)
        return span_to_number(span_of(value), 10, number) ||
               fail(err, "%s takes a whole number", name);
    const char **text = string_equal(name, "cursor")   ? &query->cursor
                        : string_equal(name, "policy") ? &query->policy
                                                       : NULL;
    if (text) {
        *text = value;
        return true;
    }
    return selection_set(&query->selection, name, value, arena, err);
}

bool routes_parse_query(struct span text, struct route_query *query, struct arena *arena,
                        struct error *err)
{
    *query = (struct route_query){.id = -1, .limit = -1, .before = -1, .after = -1};
    for (int count = 0; text.size; count++) {
        if (count == MOST_PARAMETERS)
            return fail(err, "a query may have only %d parameters", MOST_PARAMETERS);
        struct span pair, key;
        span_cut(&text, '&', &pair);
        span_cut(&pair, '=', &key);
        const char *name = decode(key, arena), *value = decode(pair, arena);
        if (!name || !value)
            return fail(err, "a parameter has a NUL in it");
        if (*value && !take_parameter(query, name, value, arena, err))
            return false;
    }
    return true;
}

static bool can_answer(struct served_history history)
{
    return !history.is_read_only && access(history.path, W_OK) == 0;
}

static json_t *get_overview(struct call *call, struct error *err)
{
    return content_overview(&call->finder, can_answer(call->history), err);
}

/* `era` changes with what no new record tells: a session that is killed, a pruned start, or another
 * history in this one's place. */
struct cursor {
    int64_t record;
    int64_t era;
};

static bool find_end(struct finder *finder, struct cursor *end, struct error *err)
{
    return finder_last(finder, &end->record, err) &&
           database_run(&finder->database,
                        "SELECT count(*) + ifnull((SELECT abs(time) FROM record ORDER BY seq"
                        " LIMIT 1), 0) FROM _killed",
                        &end->era, err);
}

static json_t *json_of_cursor(struct cursor cursor)
{
    return json_sprintf("%lld-%lld", (long long)cursor.record, (long long)cursor.era);
}

static bool parse_cursor(const char *text, struct cursor *cursor, struct error *err)
{
    struct span rest = span_of(text ?: ""), record;
    return (span_cut(&rest, '-', &record) && span_to_number(record, 10, &cursor->record) &&
            span_to_number(rest, 10, &cursor->era)) ||
           fail_http(err, 400, "give the cursor that the last answer had");
}

static json_t *get_actions(struct call *call, struct error *err)
{
    const struct route_query *query = &call->query;
    if (query->limit == 0 || query->limit > LARGEST_PAGE || query->before == 0) {
        error_set(err, "limit is from 1 to %d, and before is an action's id", LARGEST_PAGE);
        return refuse(err, 400);
    }
    struct page page = {.after = query->after < 0 ? 0 : query->after,
                        .before = query->before < 0 ? 0 : query->before,
                        .most = query->limit < 0 ? USUAL_PAGE : query->limit,
                        .newest_first = query->after < 0};
    struct cursor end;
    bool more;
    json_t *actions = find_end(&call->finder, &end, err)
                          ? content_actions(&call->finder, &query->selection, page, &more, err)
                          : NULL;
    return actions ? json_pack("{so sb so}", "actions", actions, "more", more, "cursor",
                               json_of_cursor(end))
                   : NULL;
}

static bool add_change(struct change change, sqlite3_stmt *row, void *changes, struct error *err)
{
    (void)err;
    if (change.kind == CHANGE_GONE)
        json_array_append_new(json_object_get(changes, "gone"), json_integer(change.id));
    else
        json_array_append_new(json_object_get(changes, "actions"), content_abridged(row));
    return true;
}

static bool overview_changed(struct finder *finder, int64_t after, bool *changed, struct error *err)
{
    cleanup_query struct query query = query_start(
        &finder->database, "SELECT 1 FROM record WHERE seq > ? AND +kind IN (-9, -7, 2, 3, 4)");
    query_bind_int(&query, after);
    *changed = query_row(&query);
    return query_done(&query, err);
}

static json_t *get_changes(struct call *call, struct error *err)
{
    struct finder *finder = &call->finder;
    struct cursor cursor, end;
    if (!parse_cursor(call->query.cursor, &cursor, err) || !find_end(finder, &end, err))
        return NULL;
    bool reload = cursor.era != end.era || cursor.record > end.record ||
                  end.record - cursor.record > MOST_CHANGES;
    bool changed = reload;
    json_auto_t *changes = json_pack("{s[] s[] sb}", "actions", "gone", "reload", reload);
    int64_t start = cursor.record;
    if (!reload && (!finder_changes(finder, &call->query.selection, &cursor.record, MOST_CHANGES,
                                    add_change, changes, err) ||
                    !overview_changed(finder, start, &changed, err)))
        return NULL;
    json_object_set_new(changes, "cursor", json_of_cursor(reload ? end : cursor));
    json_object_set_new(changes, "overview_changed", json_boolean(changed));
    return json_object_set_new(changes, "prompts", review_prompts(call->history.path, err)) == 0
               ? take_pointer(&changes)
               : NULL;
}

static json_t *get_by_id(struct call *call,
                         json_t *(*get)(struct finder *, int64_t, struct error *),
                         struct error *err)
{
    if (call->query.id < 1) {
        error_set(err, "give an action's id");
        return refuse(err, 400);
    }
    json_t *found = get(&call->finder, call->query.id, err);
    return found ?: refuse(err, err->code == ENOENT ? 404 : 500);
}

static json_t *get_action(struct call *call, struct error *err)
{
    return get_by_id(call, content_detail, err);
}

static json_t *get_why(struct call *call, struct error *err)
{
    return get_by_id(call, content_why, err);
}

static json_t *get_budgets(struct call *call, struct error *err)
{
    return budgets_chart(&call->finder, &call->query.selection, NULL, err);
}

static json_t *get_policy(struct call *call, struct error *err)
{
    json_auto_t *files = content_policy(&call->finder, call->query.policy ?: "", err);
    if (!files || json_array_size(files))
        return json_pack("{sO}", "files", files);
    error_set(err, "this history has no policy with that hash");
    return refuse(err, 404);
}

static bool read_answer(json_t *json, int64_t *id, const char **shown, struct answer *answer,
                        struct error *err)
{
    struct rpc rpc = {.method = &(struct rpc_method){"an answer"}, .params = json};
    return (json_is_object(json) || fail(err, "an answer is one JSON object")) &&
           params_read(&rpc,
                       PARAMS({"id", REQUIRED, .number = id}, {"shown", REQUIRED, .string = shown},
                              {"allow", REQUIRED, .flag = &answer->allow},
                              {"seconds", .milliseconds = &answer->milliseconds},
                              {"scope", .string = &answer->scope},
                              {"reason", .string = &answer->reason},
                              {"by", .string = &answer->signature.by}),
                       err) &&
           answer_check(answer, err);
}

static json_t *post_answer(struct call *call, struct error *err)
{
    const char *type = headers_get(&call->request->headers, "Content-Type") ?: "";
    size_t length = strcspn(type, "; ");
    if (length != strlen("application/json") ||
        strncasecmp(type, "application/json", length) != 0) {
        error_set(err, "send the answer as application/json");
        return refuse(err, 415);
    }
    if (!can_answer(call->history)) {
        error_set(err, "this history is open only for reading");
        return refuse(err, 403);
    }
    json_auto_t *json = json_loadb(call->body.data, call->body.size, JSON_REJECT_DUPLICATES, NULL);
    struct answer answer = {.signature.via = "ui"};
    int64_t id, waiting;
    const char *shown;
    if (!read_answer(json, &id, &shown, &answer, err))
        return refuse(err, 400);
    if (!review_answer(call->history.path, id, shown, &answer, &waiting, err))
        return refuse(err, err->code == DESK_NOT_FOUND ? 409 : 500);
    return json_pack("{sI}", "waiting", (json_int_t)waiting);
}

static json_t *route(struct call *call, struct arena *arena, struct error *err)
{
    const struct {
        const char *method, *path;
        json_t *(*run)(struct call *call, struct error *err);
    } routes[] = {
        {"GET", "/api/overview", get_overview}, {"GET", "/api/actions", get_actions},
        {"GET", "/api/changes", get_changes},   {"GET", "/api/action", get_action},
        {"GET", "/api/why", get_why},           {"GET", "/api/budgets", get_budgets},
        {"GET", "/api/policy", get_policy},     {"POST", "/api/answer", post_answer},
    };
    struct span rest = span_of(call->request->target), path;
    span_cut(&rest, '?', &path);
    for (size_t i = 0; i < COUNT_OF(routes); i++) {
        if (!span_is(path, routes[i].path) ||
            !string_equal(call->request->method, routes[i].method))
            continue;
        if (!routes_parse_query(rest, &call->query, arena, err))
            return refuse(err, 400);
        if (!finder_open(&call->finder, call->history.path, err))
            return NULL;
        if (!selection_resolve(&call->query.selection, &call->finder.database, arena, err))
            return refuse(err, call->finder.database.damaged ? 500 : 400);
        return routes[i].run(call, err);
    }
    error_set(err, "there is no %.20s %.80s", call->request->method, arena_span(arena, path));
    return refuse(err, 404);
}

json_t *routes_answer(struct served_history history, const struct request *request,
                      struct span body, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    struct call call = {history, request, body};
    json_t *answer = route(&call, &arena, err);
    finder_close(&call.finder);
    return answer ?: refuse(err, err->code >= 400 ? err->code : 500);
}
