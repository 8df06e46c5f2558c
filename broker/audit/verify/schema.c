#include "broker/audit/verify/schema.h"

/* ANALYZE adds tables of statistics, which can change no result. */
#define DEFINITIONS                                                                        \
    "SELECT type, name, sql FROM main.sqlite_master WHERE NOT (type = 'table' AND name IN" \
    " ('sqlite_stat1', 'sqlite_stat4'))"

/* Reports the first definition in `one` that `other` lacks, or has in another form. */
static bool find_lacking(struct database *one, struct database *other, const char *if_lacking,
                         bool *has_tables, struct finding *finding, struct error *err)
{
    cleanup_query struct query each = query_start(one, DEFINITIONS);
    while (query_row(&each)) {
        struct span type = query_bytes(&each, 0), name = query_bytes(&each, 1);
        cleanup_query struct query same =
            query_start(other, DEFINITIONS " AND type = ? AND name = ?");
        query_bind_text(&same, type);
        query_bind_text(&same, name);
        bool is_there = query_row(&same);
        if (!query_done(&same, err))
            return false;
        if (is_there && span_equal(query_bytes(&same, 2), query_bytes(&each, 2)))
            continue;
        finding_add(finding, FLAW_SCHEMA, 0, 0, "the %.*s %.*s was %s, so a query could mislead",
                    SPAN_ARG(type), SPAN_ARG(name), is_there ? "altered" : if_lacking);
        if (has_tables && (span_is(type, "table") || span_is(type, "index")))
            *has_tables = false;
    }
    return query_done(&each, err);
}

bool schema_check(struct database *database, bool *has_tables, struct finding *finding,
                  struct error *err)
{
    cleanup_database struct database fresh = {0};
    *has_tables = true;
    return database_open_in_memory(&fresh, true, err) &&
           find_lacking(&fresh, database, "removed", has_tables, finding, err) &&
           find_lacking(database, &fresh, "added", NULL, finding, err);
}
