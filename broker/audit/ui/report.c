#include "broker/audit/ui/report.h"

#include "broker/audit/ui/budgets.h"
#include "broker/audit/ui/content.h"
#include "broker/audit/ui/page.h"
#include "broker/authoring/hindsight/hindsight.h"
#include "common/clock.h"
#include "common/members.h"

enum {
    MOST_ACTIONS = 20000,
    MOST_EXPLAINED = 1000,           /* refusals; the latest */
    EXPLAINING_MILLISECONDS = 30000, /* each reads its rules' windows, which may be long */
};

/* Only ids are kept: each action and explanation is written as it is read. */
struct writer {
    FILE *out;
    struct finder finder;
    size_t count; /* of the items in the current list */
    struct extract extract;
    VEC(int64_t) refusals;
    /* Objects, whose keys are those that the actions name, in the order that they came. */
    json_t *agents, *rules, *policies, *prompts;
};

/* "<" occurs only in strings, and without it nothing can end a script element or start a comment.
 */
static int write_escaped(const char *bytes, size_t size, void *out)
{
    for (struct span rest = {bytes, size}, plain; rest.size;) {
        bool more = span_cut(&rest, '<', &plain);
        fwrite_unlocked(plain.data, 1, plain.size, out);
        if (more)
            fputs("\\u003c", out);
    }
    return 0;
}

/* Takes `json`, which is NULL after a failure. */
static bool write_json(struct writer *writer, const char *before, json_t *json, struct error *err)
{
    if (!json)
        return false;
    fputs(before, writer->out);
    json_dump_callback(json, write_escaped, writer->out, JSON_COMPACT | JSON_ENCODE_ANY);
    json_decref(json);
    return !ferror(writer->out) || fail_errno(err, "cannot write the page");
}

static const char *separator(struct writer *writer)
{
    return writer->count++ ? ",\n" : "\n";
}

static void start_list(struct writer *writer, const char *opening)
{
    fputs(opening, writer->out);
    writer->count = 0;
}

static void note(json_t *seen, json_t *name)
{
    if (json_is_string(name))
        json_object_set(seen, json_string_value(name), name);
}

static bool write_action(sqlite3_stmt *row, void *context, struct error *err)
{
    struct writer *writer = context;
    json_t *action = content_abridged(row);
    json_t *prompt = json_object_get(action, "approval");
    json_t *would_deny = json_object_get(action, "would_deny");
    json_auto_t *prompt_name = json_sprintf("%lld", json_integer_value(prompt));
    if (json_is_integer(prompt))
        json_object_set(writer->prompts, json_string_value(prompt_name), prompt);
    int64_t id = number_in(action, "id");
    vec_push(&writer->extract.actions, id);
    note(writer->extract.sessions, json_object_get(action, "session"));
    json_t *rules = json_object_get(action, "rules");
    for (size_t i = 0; i < json_array_size(rules); i++)
        note(writer->rules, json_array_get(rules, i));
    note(writer->policies, json_object_get(action, "policy"));
    note(writer->agents, json_object_get(action, "agent"));
    if (string_equal(text_in(action, "verdict"), "deny") || json_is_true(would_deny) ||
        json_integer_value(would_deny))
        vec_push(&writer->refusals, id);
    return write_json(writer, separator(writer), action, err);
}

static bool write_approvals(struct writer *writer, struct error *err)
{
    start_list(writer, "],\n\"approvals\":[");
    const char *name;
    json_t *prompt;
    json_object_foreach (writer->prompts, name, prompt) {
        json_t *row = content_approval(&writer->finder, json_integer_value(prompt), err);
        if (!json_is_null(row) && !write_json(writer, separator(writer), row, err))
            return false;
    }
    return true;
}

static bool write_explanations(struct writer *writer, struct error *err)
{
    start_list(writer, "],\n\"why\":{");
    int64_t deadline = steady_milliseconds() + EXPLAINING_MILLISECONDS;
    for (size_t i = writer->refusals.count;
         i-- > 0 && writer->count < MOST_EXPLAINED && steady_milliseconds() < deadline;) {
        int64_t id = writer->refusals.items[i];
        json_t *why = content_why_within(&writer->finder, id, &writer->extract, err);
        if (!why && err->code == ENOENT)
            continue; /* it was held when its session was killed */
        char key[32];
        snprintf(key, sizeof key, "%s\"%lld\":", separator(writer), (long long)id);
        if (!write_json(writer, key, why, err))
            return false;
    }
    return true;
}

static bool write_policies(struct writer *writer, struct error *err)
{
    start_list(writer, "},\n\"policies\":{");
    const char *name;
    json_t *hash;
    json_object_foreach (writer->policies, name, hash) {
        if (!write_json(writer, separator(writer), json_incref(hash), err) ||
            !write_json(writer, ":", content_policy(&writer->finder, name, err), err))
            return false;
    }
    return true;
}

static json_t *names_in(json_t *seen)
{
    json_t *names = json_array(), *value;
    const char *name;
    json_object_foreach (seen, name, value)
        json_array_append(names, value);
    return names;
}

/* Its message may name the command that met it. */
static bool is_own_hit(const struct extract *extract, json_t *hit)
{
    int64_t action = number_in(hit, "action");
    const char *session = json_string_value(json_object_get(hit, "session"));
    return action ? extract_has_action(extract, action)
                  : extract_has_session(extract, session ?: "");
}

static json_t *selected_overview(struct writer *writer, struct error *err)
{
    json_auto_t *overview = content_overview(&writer->finder, false, err);
    if (!overview)
        return NULL;
    json_object_set_new(overview, "agents", names_in(writer->agents));
    json_object_set_new(overview, "rules", names_in(writer->rules));
    json_t *hits = json_object_get(overview, "limit_hits");
    for (size_t i = json_array_size(hits); i-- > 0;) {
        if (!is_own_hit(&writer->extract, json_array_get(hits, i)))
            json_array_remove(hits, i);
    }
    json_t *sessions = json_object_get(overview, "sessions"), *value;
    json_array_clear(sessions);
    const char *name;
    json_object_foreach (writer->extract.sessions, name, value) {
        json_t *row = content_session(&writer->finder, name, err);
        if (!json_is_null(row) && json_array_insert_new(sessions, 0, row) < 0)
            return NULL;
    }
    return take_pointer(&overview);
}

static void describe_list(struct buffer *out, const char *name, struct string_list values)
{
    if (values.count)
        buffer_printf(out, "%s%s ", out->size ? "; " : "", name);
    for (size_t i = 0; i < values.count; i++)
        buffer_printf(out, "%s%s", i ? " or " : "", values.items[i]);
}

static void describe_time(struct buffer *out, const char *name, int64_t time)
{
    json_auto_t *json = json_of_time(time);
    const char *text = json_string_value(json);
    describe_list(out, name, (struct string_list){&text, time && text});
}

static json_t *describe_filters(const struct selection *selection)
{
    cleanup_buffer struct buffer out = {0};
    const char *text = selection->text;
    describe_list(&out, "session", selection->sessions);
    describe_list(&out, "agent", selection->agents);
    describe_list(&out, "action", selection->actions);
    describe_list(&out, "verdict", selection->verdicts);
    describe_list(&out, "rule", selection->rules);
    describe_list(&out, "text", (struct string_list){&text, text != NULL});
    describe_time(&out, "since", selection->since);
    describe_time(&out, "before", selection->until);
    return json_of_text(buffer_string(&out));
}

static bool count_action(sqlite3_stmt *row, void *context, struct error *err)
{
    (void)row;
    struct writer *writer = context;
    return ++writer->count <= MOST_ACTIONS ||
           fail(err,
                "a page holds at most %d actions, and more were selected; narrow them with "
                "--since or --session, export another format, or browse them with `weir log ui`",
                MOST_ACTIONS);
}

static bool write_data(struct writer *writer, const struct selection *selection, struct page all,
                       struct error *err)
{
    struct finder *finder = &writer->finder;
    if (!write_json(writer, "{\"exported\":", json_of_time(clock_microseconds(CLOCK_REALTIME)),
                    err) ||
        !write_json(writer, ",\"filters\":", describe_filters(selection), err))
        return false;
    start_list(writer, ",\n\"actions\":[");
    return finder_walk(finder, selection, all, write_action, writer, err) &&
           write_approvals(writer, err) && write_explanations(writer, err) &&
           write_policies(writer, err) &&
           write_json(writer, "},\n\"overview\":", selected_overview(writer, err), err) &&
           write_json(writer,
                      ",\n\"budgets\":", budgets_chart(finder, selection, &writer->extract, err),
                      err);
}

static void writer_free(struct writer *writer)
{
    finder_close(&writer->finder);
    free(writer->refusals.items);
    free(writer->extract.actions.items);
    json_decref(writer->extract.sessions);
    json_decref(writer->rules);
    json_decref(writer->policies);
    json_decref(writer->agents);
    json_decref(writer->prompts);
}

bool ui_write_report(FILE *out, const char *history, const struct selection *selection,
                     struct error *err)
{
    CLEANUP(writer_free)
    struct writer writer = {out,
                            .extract.sessions = json_object(),
                            .rules = json_object(),
                            .policies = json_object(),
                            .agents = json_object(),
                            .prompts = json_object()};
    cleanup_page_parts struct page_parts page = {0};
    cleanup_arena struct arena arena = {0};
    struct selection resolved = *selection;
    int64_t last;
    if (!page_assemble(&page, PAGE_EXPORTED, err) || !finder_open(&writer.finder, history, err) ||
        !selection_resolve(&resolved, &writer.finder.database, &arena, err) ||
        !finder_last(&writer.finder, &last, err))
        return false;
    const struct page all = {.before = last + 1};
    if (!finder_walk(&writer.finder, &resolved, all, count_action, &writer, err))
        return false;
    fprintf(out, "%s<script type=\"application/json\" id=\"data\">", page.start.data);
    if (!write_data(&writer, &resolved, all, err))
        return false;
    fprintf(out, "}</script>\n%s", page.end.data);
    return !ferror(out) || fail_errno(err, "cannot write the page");
}
