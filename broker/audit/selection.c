#include "broker/audit/selection.h"

#include <sys/param.h>

#include "broker/audit/moment.h"
#include "common/clock.h"
#include "common/text/text.h"

/* Each word of `spellings` stands for every word of `meanings`. */
struct synonyms {
    const char *meanings, *spellings;
};

struct vocabulary {
    const char *noun, *choices;
    const struct synonyms *words;
};

static const struct vocabulary verdicts = {
    "a verdict", "allow, deny, held or would-deny",
    (const struct synonyms[]){
        {"allow", "allow allowed permit permitted"},
        {"deny", "deny denied refuse refused refusal refusals blocked forbid forbidden rejected"},
        {"held", "held hold pending waiting ask"},
        {"would-deny", "would-deny would_deny observe observed"},
        {0},
    }};

static const struct vocabulary actions = {
    "an action", "shell, http, net, mcp, tool or fs, or one such as fs:write",
    (const struct synonyms[]){
        {"shell:exec", "shell shell:exec exec command commands cmd"},
        {"http:request", "http http:request https request requests"},
        {"net:connect", "net net:connect connect tunnel tunnels tcp"},
        {"http:request net:connect", "network"},
        {"mcp:call", "mcp mcp:call"},
        {"tool:call", "tool tool:call tools"},
        {"fs:read fs:write fs:delete", "fs fs:* file files"},
        {"fs:read", "fs:read read reads"},
        {"fs:write", "fs:write write writes"},
        {"fs:delete", "fs:delete delete deletes"},
        {0},
    }};

/* A list has room up to the next power of two. */
static void append(struct string_list *list, struct span item, struct arena *arena)
{
    if ((list->count & (list->count - 1)) == 0) {
        const char **items = arena_new(arena, const char *, 2 * list->count + 1);
        for (size_t i = 0; i < list->count; i++)
            items[i] = list->items[i];
        list->items = items;
    }
    list->items[list->count++] = arena_span(arena, item);
}

static const char *meanings_of(const struct vocabulary *vocabulary, struct span word,
                               struct error *err)
{
    struct suggestion nearest = {.word = word};
    for (const struct synonyms *known = vocabulary->words; known->meanings; known++) {
        for (struct span rest = span_of(known->spellings), spelling; rest.size;) {
            span_cut(&rest, ' ', &spelling);
            if (spelling.size == word.size && !strncasecmp(spelling.data, word.data, word.size))
                return known->meanings;
            suggestion_offer(&nearest, spelling);
        }
    }
    error_set(err, "'%.*s' is not %s; ", (int)MIN(word.size, 80), word.data, vocabulary->noun);
    if (nearest.best.size)
        error_append(err, "did you mean %.*s?", SPAN_ARG(nearest.best));
    else
        error_append(err, "give %s", vocabulary->choices);
    return NULL;
}

/* `typed` may be several words, between commas. */
static bool add_words(struct string_list *list, const struct vocabulary *vocabulary,
                      const char *typed, struct arena *arena, struct error *err)
{
    struct span rest = span_of(typed), word;
    for (bool more = true; more;) {
        more = span_cut(&rest, ',', &word);
        span_skip(&word, " ");
        word.size -= word.size && word.data[word.size - 1] == ' ';
        const char *meanings = meanings_of(vocabulary, word, err);
        if (!meanings)
            return false;
        for (struct span each = span_of(meanings); each.size;) {
            span_cut(&each, ' ', &word);
            append(list, word, arena);
        }
    }
    return true;
}

static bool set_time(struct selection *selection, bool is_until, const char *typed,
                     struct error *err)
{
    enum {
        ROUNDING = 500 /* the views round to milliseconds, and a bound goes by what they show */
    };
    struct moment moment;
    if (!moment_parse(typed, clock_microseconds(CLOCK_REALTIME), &moment, err))
        return false;
    if (is_until)
        selection->until = MAX(moment.end - ROUNDING, 1);
    else
        selection->since = MAX(moment.start - ROUNDING, 0);
    return !selection->until || selection->since <= selection->until ||
           fail(err, "the period ends before it starts; `since` takes the earlier time");
}

bool selection_set(struct selection *selection, const char *name, const char *typed,
                   struct arena *arena, struct error *err)
{
    if (string_equal(name, "action"))
        return add_words(&selection->actions, &actions, typed, arena, err);
    if (string_equal(name, "verdict"))
        return add_words(&selection->verdicts, &verdicts, typed, arena, err);
    if (string_equal(name, "since") || string_equal(name, "until"))
        return set_time(selection, string_equal(name, "until"), typed, err);
    /* The history holds bytes that are not UTF-8 in this form. */
    struct span text = span_of(text_from_bytes(arena, typed));
    if (string_equal(name, "session"))
        append(&selection->sessions, text, arena);
    else if (string_equal(name, "agent"))
        append(&selection->agents, text, arena);
    else if (string_equal(name, "rule"))
        append(&selection->rules, text, arena);
    else if (string_equal(name, "text"))
        selection->text = arena_span(arena, text);
    else
        return fail(err, "there is no filter called '%.80s'", name);
    return true;
}

#define STARTS " FROM record INDEXED BY record_marker WHERE kind <= 4 AND kind = 3"

static bool add_sessions(struct string_list *ids, struct database *database, const char *sql,
                         const char *typed, struct arena *arena, struct error *err)
{
    cleanup_query struct query query = query_start(database, sql);
    query_bind_text(&query, span_of(typed));
    while (query_row(&query))
        append(ids, query_bytes(&query, 0), arena);
    return query_done(&query, err);
}

/* A name may have been used many times, and stands for them all. */
static bool resolve_session(struct string_list *ids, struct database *database, const char *typed,
                            struct arena *arena, struct error *err)
{
    static const char by_name[] =
        "SELECT name FROM record WHERE seq IN (SELECT session FROM record"
        " INDEXED BY record_marker WHERE kind <= 4 AND kind = -10 AND name = ?)";
    static const char latest[] =
        "SELECT name FROM record WHERE ? IN ('last', 'latest') AND seq IN (SELECT seq" STARTS ")"
        " AND json_extract(body, '$.server') ISNULL ORDER BY seq DESC LIMIT 1";
    static const char by_start[] =
        "SELECT name" STARTS " AND name >= lower(?1) AND name < lower(?1) || '~' LIMIT 2";
    const char *const ways[] = {latest, by_name, by_start};
    size_t before = ids->count;
    for (size_t i = 0; i < COUNT_OF(ways) && ids->count == before; i++) {
        if (!add_sessions(ids, database, ways[i], typed, arena, err))
            return false;
        if (ways[i] == by_start && ids->count > before + 1)
            return fail(err, "several sessions start with '%s', such as %s and %s; give more of it",
                        typed, ids->items[before], ids->items[before + 1]);
    }
    if (ids->count == before)
        append(ids, span_of(typed), arena);
    return true;
}

bool selection_resolve(struct selection *selection, struct database *database, struct arena *arena,
                       struct error *err)
{
    struct string_list ids = {0};
    for (size_t i = 0; i < selection->sessions.count; i++) {
        if (!resolve_session(&ids, database, selection->sessions.items[i], arena, err))
            return false;
    }
    selection->sessions = ids;
    return true;
}
