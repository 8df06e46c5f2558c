#include "broker/cli/log/table.h"

#include <sys/param.h>

#include "broker/cli/log/screen.h"
#include "broker/cli/log/spool.h"
#include "broker/cli/rows.h"

enum {
    MEASURED_BYTES = 1 << 16, /* the rows that set the columns' widths */
    WIDEST_COLUMN = 60,
};

struct table {
    struct table_style style;
    struct screen screen;
    size_t *widths;
    bool is_begun;
};

/* In `lines`, tabs and newlines are only separators: those in values are escaped. */
static void measure(struct table *table, struct span lines)
{
    for (struct span line, value; span_cut(&lines, '\n', &line);) {
        for (size_t *width = table->widths; span_cut(&line, '\t', &value); width++)
            *width = MAX(*width, MIN(screen_width(value), WIDEST_COLUMN));
    }
}

static void align(struct table *table, struct span lines, struct buffer *out)
{
    cleanup_buffer struct buffer padded = {0};
    size_t room = table->style.is_cut && table->screen.columns ? table->screen.columns : SIZE_MAX;
    if (!table->is_begun)
        measure(table, lines);
    for (struct span line, value; span_cut(&lines, '\n', &line); table->is_begun = true) {
        buffer_resize(&padded, 0);
        for (const size_t *width = table->widths; span_cut(&line, '\t', &value); width++) {
            screen_add(&table->screen, &padded, INK_PLAIN, value, *width);
            buffer_add_string(&padded, "  ");
        }
        buffer_add(&padded, value.data, value.size);
        screen_add_within(&table->screen, out,
                          table->style.has_header && !table->is_begun ? INK_BOLD : INK_PLAIN,
                          buffer_span(&padded), room);
        buffer_add_char(out, '\n');
    }
}

int64_t table_print(struct query *query, struct table_style style, struct error *err)
{
    cleanup_free size_t *widths =
        allocate((sqlite3_column_count(query->statement) + 1) * sizeof *widths);
    struct table table = {style, screen_of_stdout(), widths};
    bool is_aligned = style.is_aligned && !style.as_json;
    cleanup_spool struct spool spool = {0};
    cleanup_buffer struct buffer lines = {0}, aligned = {0};
    if (style.has_header && !style.as_json)
        rows_add_header(&lines, query->statement);
    int64_t count = 0;
    for (bool more = true; more; count += more) {
        if ((more = query_row(query)))
            (style.as_json ? row_as_json : row_as_text)(&lines, query->statement);
        if (more && is_aligned && !table.is_begun && lines.size < MEASURED_BYTES)
            continue;
        if (is_aligned)
            align(&table, buffer_span(&lines), &aligned);
        if (!spool_add(&spool, buffer_span(is_aligned ? &aligned : &lines), err))
            return -1;
        buffer_resize(&lines, 0);
        buffer_resize(&aligned, 0);
    }
    bool is_whole = query_done(query, err);
    query_reset(query);
    return spool_finish(&spool, err) && is_whole ? count : -1;
}
