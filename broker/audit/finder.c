#include "broker/audit/finder.h"

#include "broker/history/sessions.h"

bool finder_open(struct finder *finder, const char *path, struct error *err)
{
    *finder = (struct finder){0};
    return database_open_read_only(&finder->database, path, err) &&
           sessions_show_killed(&finder->database, err);
}

void finder_close(struct finder *finder)
{
    database_close(&finder->database);
}

#define STRETCH "SELECT * FROM actions WHERE id > ? AND id < ? ORDER BY id"

bool finder_walk(struct finder *finder, const struct selection *selection, struct page page,
                 action_visitor *visit, void *context, struct error *err)
{
    (void)selection;
    cleanup_query struct query query = query_start(
        &finder->database, page.newest_first ? STRETCH " DESC LIMIT ?" : STRETCH " LIMIT ?");
    query_bind_int(&query, page.after);
    query_bind_int(&query, page.before ? page.before : INT64_MAX);
    query_bind_int(&query, page.most ? page.most : -1);
    while (query_row(&query)) {
        if (!visit(query.statement, context, err))
            return false;
    }
    return query_done(&query, err);
}
