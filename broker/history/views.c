#include "broker/history/views.h"

#include "common/buffer.h"
#include "common/embed.h"

EMBED_FILE(views_sql, "broker/history/data/views.sql")

#define CREATE "\nCREATE "

const char *views_definition(void)
{
    return views_sql().data;
}

static void add_copies(struct buffer *sql)
{
    const char *rest = views_definition();
    for (const char *next; (next = strstr(rest, CREATE)); rest = next + strlen(CREATE)) {
        buffer_add(sql, rest, next - rest);
        buffer_add_string(sql, CREATE "TEMP ");
    }
    buffer_add_string(sql, rest);
}

bool views_shadow(struct database *database, const int64_t *killed, size_t count, struct error *err)
{
    cleanup_buffer struct buffer list = {0}, sql = {0};
    buffer_add_string(&list, "_killed (seq) AS SELECT seq FROM record WHERE seq IN (");
    for (size_t i = 0; i < count; i++)
        buffer_printf(&list, "%s%lld", i ? ", " : "", (long long)killed[i]);
    buffer_add_char(&list, ')');
    {
        cleanup_query struct query query =
            query_start(database, "SELECT sql = 'CREATE VIEW ' || ? FROM sqlite_temp_master"
                                  " WHERE name = '_killed'");
        query_bind_text(&query, buffer_span(&list));
        if (!query_row(&query))
            add_copies(&sql);
        else if (query_int(&query, 0))
            return true; /* a change would have every statement prepared again */
        if (!query_done(&query, err))
            return false;
    }
    buffer_printf(&sql, "DROP VIEW temp._killed; CREATE TEMP VIEW %s", list.data);
    return database_run_script(database, sql.data, err);
}
