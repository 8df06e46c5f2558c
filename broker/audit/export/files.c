#include "broker/audit/export/files.h"

#include "broker/audit/export/csv.h"
#include "broker/audit/export/destination.h"
#include "broker/audit/export/events.h"
#include "broker/audit/ui/report.h"
#include "broker/cli/rows.h"

const char *const export_format_names[] = {"jsonl", "csv", "otlp", "html", NULL};

struct table {
    struct output *output;
    enum export_format format;
    const char *history; /* for a column of its own, or NULL */
    struct buffer line;
};

static void add_json_row(struct buffer *out, const char *history, sqlite3_stmt *row)
{
    cleanup_buffer struct buffer object = {0};
    row_as_json(&object, row);
    json_start_row(out, history);
    buffer_add(out, object.data + 1, object.size - 1);
}

static bool write_row(sqlite3_stmt *row, void *context, struct error *err)
{
    struct table *table = context;
    buffer_resize(&table->line, 0);
    (table->format == EXPORT_CSV ? csv_add_row : add_json_row)(&table->line, table->history, row);
    return output_write(table->output, buffer_span(&table->line), err);
}

static bool write_header(struct table *table, struct database *database, struct error *err)
{
    cleanup_query struct query query = query_start(database, "SELECT * FROM actions LIMIT 0");
    if (!query_done(&query, err))
        return false;
    csv_add_header(&table->line, table->history ? "history" : NULL, query.statement);
    return output_write(table->output, buffer_span(&table->line), err);
}

static bool write_events(struct output *output, struct event_source *source, struct arena *arena,
                         struct error *err)
{
    cleanup_otlp_batch struct otlp_batch batch = {OTLP_JSON};
    cleanup_vec otlp_attributes resource = {0};
    if (!choose_longest_value(&batch.longest_value, err) || !events_find_origin(source, err) ||
        !describe_resource(&resource, source->finder->database.path, source->identity, arena, err))
        return false;
    for (struct record_mark mark = {0}; mark.seq < source->last;) {
        if (!events_fill(source, &mark, EVENTS_IN_A_BATCH, &batch, err))
            return false;
        if (!batch.count)
            continue;
        cleanup_buffer struct buffer json = {0}, line = {0};
        otlp_batch_finish(&batch, &resource, &json);
        json_add_for_terminal(&line, buffer_span(&json));
        buffer_add_char(&line, '\n');
        if (!output_write(output, buffer_span(&line), err))
            return false;
    }
    return true;
}

static bool write_history(struct output *output, enum export_format format, struct shelf *shelf,
                          size_t index, const struct selection *typed, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    cleanup_loan struct shelved *history = NULL;
    if (!shelf_borrow(shelf, index, &history, err))
        return false;
    struct finder *finder = &history->finder;
    struct selection selection = typed ? *typed : (struct selection){0};
    if (format == EXPORT_HTML)
        return ui_write_report(output->stream, history->path, &selection, err);
    int64_t last;
    if (!selection_resolve(&selection, &finder->database, &arena, err) ||
        !finder_last(finder, &last, err))
        return false;
    cleanup_event_source struct event_source source = {finder, typed ? &selection : NULL, last};
    if (format == EXPORT_OTLP)
        return write_events(output, &source, &arena, err);
    struct table table = {output, format, shelf->is_several ? history->path : NULL};
    bool written =
        (format != EXPORT_CSV || index || write_header(&table, &finder->database, err)) &&
        finder_walk(finder, &selection, (struct page){.before = last + 1}, write_row, &table, err);
    buffer_free(&table.line);
    return written;
}

bool export_write(struct output *output, enum export_format format, struct shelf *shelf,
                  const struct selection *selection, struct error *err)
{
    if (format == EXPORT_HTML && shelf->histories.count > 1)
        return fail(err, "a page shows one history, and there are %zu; name one with --history",
                    shelf->histories.count);
    for (size_t i = 0; i < shelf->histories.count; i++) {
        if (!write_history(output, format, shelf, i, selection, err))
            return false;
        shelf_put_away(shelf, i);
    }
    return output_finish(output, err);
}
