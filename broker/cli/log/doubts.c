/* A name that no history knows is probably mistyped. It is no error: it may be yet to come. */
#include "broker/cli/log/log.h"
#include "common/clock.h"
#include "common/text/text.h"

struct doubt {
    const char *filter;
    const char *candidates; /* a query for the names that there are */
    const char *remedy;
};

static bool note_match(sqlite3_stmt *row, void *is_known, struct error *err)
{
    (void)row, (void)err;
    return (*(bool *)is_known = true);
}

/* `nearest` keeps its best in `arena`. */
static bool look_in(struct finder *finder, const struct doubt *doubt, const char *name,
                    struct suggestion *nearest, bool *is_known, struct arena *arena,
                    struct error *err)
{
    struct selection alone = {0};
    if (!selection_set(&alone, doubt->filter, name, arena, err) ||
        !selection_resolve(&alone, &finder->database, arena, err))
        return false;
    if ((*is_known = alone.sessions.count && !string_equal(alone.sessions.items[0], name)))
        return true;
    if (!finder_walk(finder, &alone, (struct page){.most = 1, .newest_first = true}, note_match,
                     is_known, err))
        return false;
    cleanup_query struct query query = query_start(&finder->database, doubt->candidates);
    while (!*is_known && query_row(&query)) {
        struct span candidate = query_bytes(&query, 0);
        struct suggestion tried = *nearest;
        *is_known = span_is(candidate, name);
        suggestion_offer(&tried, candidate);
        if (tried.best.data != nearest->best.data)
            suggestion_offer(nearest, span_of(arena_span(arena, candidate)));
    }
    return query_done(&query, err);
}

static bool check(struct shelf *shelf, const struct doubt *doubt, const char *name,
                  struct error *err)
{
    cleanup_arena struct arena arena = {0};
    struct suggestion nearest = {.word = span_of(name)};
    bool is_known = false;
    for (size_t i = 0; i < shelf->histories.count && !is_known; i++) {
        cleanup_loan struct shelved *loan = NULL;
        if (!shelf_borrow(shelf, i, &loan, err) ||
            !look_in(&loan->finder, doubt, name, &nearest, &is_known, &arena, err))
            return false;
    }
    if (is_known)
        return true;
    const char *remedy = nearest.best.size
                             ? arena_printf(&arena, "did you mean %.*s?", SPAN_ARG(nearest.best))
                             : doubt->remedy;
    cleanup_buffer struct buffer line = {0};
    text_add_printable(&line,
                       span_of(arena_printf(&arena, "no %s '%.80s' is on record; %s", doubt->filter,
                                            name, remedy)),
                       ESCAPE_NEWLINES);
    report("%s", line.data);
    return true;
}

#define MARKERS " FROM record INDEXED BY record_marker WHERE kind <= 4 AND kind = "

bool log_filters_doubt(const struct selection *typed, struct shelf *shelf, bool has_matched,
                       struct error *err)
{
    /* A few hundred will do for a suggestion, and keep it quick. */
    static const struct doubt doubts[] = {
        {"session",
         "SELECT * FROM (SELECT DISTINCT name" MARKERS "-10 LIMIT 500) UNION ALL"
         " SELECT * FROM (SELECT substr(name, 1, 8)" MARKERS "3 LIMIT 500)",
         "`weir log sessions` lists them"},
        {"agent", "SELECT DISTINCT agent FROM (SELECT agent FROM sessions LIMIT 200)",
         "`weir log sessions` shows each one's"},
        {"rule", "SELECT DISTINCT id FROM rules",
         "`weir log sql 'SELECT DISTINCT id FROM rules'` lists them"},
    };
    if (!has_matched && typed->since > clock_microseconds(CLOCK_REALTIME))
        report("--since is in the future; a time of day is today's, unless you add `yesterday`");
    const struct string_list names[] = {typed->sessions, typed->agents, typed->rules};
    for (size_t i = 0; i < COUNT_OF(doubts) && shelf->histories.count; i++) {
        for (size_t j = 0; j < names[i].count && (names[i].count > 1 || !has_matched); j++) {
            if (!check(shelf, &doubts[i], names[i].items[j], err))
                return false;
        }
    }
    return true;
}
