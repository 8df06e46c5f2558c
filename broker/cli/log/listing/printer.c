#include "broker/cli/log/listing/printer.h"

#include <stdio.h>
#include <sys/param.h>
#include <time.h>

#include "broker/cli/rows.h"
#include "common/text/text.h"

enum {
    ID_WIDTH = 6,
    SESSION_WIDTH = SESSION_DIGITS_SHOWN,
    AGENT_WIDTH = 8,
    VERDICT_WIDTH = 5,
    OUTCOME_WIDTH = 8,
    LEAST_ROOM = 24, /* for a summary; with less, it starts on a line of its own */
    NARROW_MARGIN = 2,
};

static const char *path_of(const struct printer *printer, const struct log_entry *entry)
{
    return printer->shelf->is_several ? printer->shelf->histories.items[entry->history]->path
                                      : NULL;
}

static void add_json(const struct printer *printer, const struct log_entry *entry,
                     const struct branch *branch, struct buffer *out)
{
    json_start_row(out, path_of(printer, entry));
    if (branch)
        buffer_printf(out, "\"depth\":%zu,\"selected\":%s,", branch->depth,
                      branch->is_context ? "false" : "true");
    buffer_add_string(out, entry->json + 1);
}

static void add_plain(const struct printer *printer, const struct log_entry *entry,
                      const char *lines, struct buffer *out)
{
    const char *path = path_of(printer, entry);
    if (!printer->rows)
        buffer_printf(out, "%s%*s  %-20s  %-*s  %-*s  %-*s  %-*s  ACTION [RULE OR REASON]\n",
                      path ? "HISTORY  " : "", ID_WIDTH, "ID", "TIME", SESSION_WIDTH, "SESSION",
                      AGENT_WIDTH, "AGENT", VERDICT_WIDTH, "", OUTCOME_WIDTH, "OUTCOME");
    if (path) {
        text_add_printable(out, span_of(path), ESCAPE_NEWLINES);
        buffer_add_string(out, "  ");
    }
    buffer_printf(out, "%*lld  %.19sZ  %-*.*s  %-*s  %-*s  %-*s  %s%s", ID_WIDTH,
                  (long long)entry->id, entry->time, SESSION_WIDTH, SESSION_WIDTH, entry->session,
                  AGENT_WIDTH, entry->agent, VERDICT_WIDTH, entry->verdict, OUTCOME_WIDTH,
                  entry->outcome, lines, entry->summary);
    if (*entry->remark)
        buffer_printf(out, "  [%s]", entry->remark);
    buffer_add_char(out, '\n');
}

/* Ends the line. The terminal never wraps it, so the agent's text cannot pose as a row. */
static void add_flowing(const struct printer *printer, enum ink ink, struct span text, size_t room,
                        const char *margin, struct buffer *out)
{
    room = MAX(room, 2);
    while (printer->wraps && screen_width(text) > room) {
        screen_add(&printer->screen, out, ink, screen_take_line(&text, room), 0);
        buffer_printf(out, "\n%s", margin);
    }
    screen_add_within(&printer->screen, out, ink, text, room);
    buffer_add_char(out, '\n');
}

/* What seldom changes from row to row stands above them, whenever it does. */
static void add_heading(struct printer *printer, const struct log_entry *entry,
                        const struct tm *local, struct buffer *out)
{
    char day[64];
    strftime(day, sizeof day, "%a %F %Z", local);
    cleanup_buffer struct buffer heading = {0};
    buffer_printf(&heading, "%s, session %.*s, agent %s", day, SESSION_WIDTH, entry->session,
                  entry->agent);
    if (path_of(printer, entry)) {
        buffer_add_string(&heading, ", in ");
        text_add_printable(&heading, span_of(path_of(printer, entry)), ESCAPE_NEWLINES);
    }
    if (span_equal(buffer_span(&heading), buffer_span(&printer->heading)))
        return;
    add_flowing(&(struct printer){.screen = printer->screen, .wraps = true}, INK_BOLD,
                buffer_span(&heading), printer->screen.columns, "", out);
    buffer_resize(&printer->heading, 0);
    buffer_add(&printer->heading, heading.data, heading.size);
}

static enum ink ink_of_verdict(const struct log_entry *entry)
{
    if (string_equal(entry->verdict, "allow") && !entry->would_deny)
        return INK_GREEN;
    return string_equal(entry->verdict, "deny") ? INK_RED : INK_YELLOW;
}

static enum ink ink_of_outcome(const struct log_entry *entry)
{
    static const char *const usual[] = {"exit 0", "ok", "done", NULL};
    if (string_is_among(entry->outcome, usual) || starts_with(entry->outcome, "HTTP 2"))
        return INK_FAINT;
    return string_equal(entry->outcome, "refused") ? INK_RED : INK_YELLOW;
}

/* Returns their width. */
static size_t add_columns(struct printer *printer, const struct log_entry *entry,
                          const struct tm *local, bool is_context, struct buffer *out)
{
    const struct screen *screen = &printer->screen;
    char start[64];
    printer->id_width = MAX(MAX(printer->id_width, ID_WIDTH),
                            (size_t)snprintf(NULL, 0, "%lld", (long long)entry->id));
    size_t width = snprintf(start, sizeof start, "%*lld  %02d:%02d:%02d  ", (int)printer->id_width,
                            (long long)entry->id, local->tm_hour, local->tm_min, local->tm_sec);
    screen_add(screen, out, INK_FAINT, span_of(start), 0);
    screen_add(screen, out, is_context ? INK_FAINT : ink_of_verdict(entry), span_of(entry->verdict),
               VERDICT_WIDTH + 2);
    screen_add(screen, out, is_context ? INK_FAINT : ink_of_outcome(entry), span_of(entry->outcome),
               OUTCOME_WIDTH + 2);
    return width + VERDICT_WIDTH + 2 + MAX(OUTCOME_WIDTH + 2, strlen(entry->outcome));
}

static void add_for_terminal(struct printer *printer, const struct log_entry *entry,
                             const struct branch *branch, struct buffer *out)
{
    const struct screen *screen = &printer->screen;
    struct tm local = {0};
    strptime(entry->time, "%FT%T", &local);
    localtime_r(&(time_t){timegm(&local)}, &local);
    add_heading(printer, entry, &local, out);

    size_t indent = add_columns(printer, entry, &local, branch->is_context, out);
    size_t drawn = screen_width(span_of(branch->lines));
    if (indent + drawn + LEAST_ROOM > screen->columns)
        buffer_printf(out, "\n%*s", (int)(indent = NARROW_MARGIN), "");
    screen_add(screen, out, INK_FAINT, span_of(branch->lines), 0);
    cleanup_buffer struct buffer margin = {0}, remark = {0};
    buffer_printf(&margin, "%*s", (int)indent, "");
    screen_add(screen, &margin, INK_FAINT, span_of(branch->beside), drawn);

    size_t room = screen->columns - MIN(indent + drawn, screen->columns);
    struct span summary = span_of(entry->summary);
    enum ink ink = branch->is_context ? INK_FAINT : INK_PLAIN;
    if (!*entry->remark) {
        add_flowing(printer, ink, summary, room, margin.data, out);
        return;
    }
    buffer_printf(&remark, "[%s]", entry->remark);
    if (screen_width(summary) + 2 + screen_width(buffer_span(&remark)) <= room) {
        screen_add(screen, out, ink, summary, screen_width(summary) + 2);
    } else {
        add_flowing(printer, ink, summary, room, margin.data, out);
        buffer_add(out, margin.data, margin.size);
    }
    add_flowing(printer, ink_of_verdict(entry), buffer_span(&remark), room, margin.data, out);
}

static bool cannot_write(struct error *err)
{
    return fail_errno(err, "cannot write the rows");
}

bool printer_add(struct printer *printer, const struct log_entry *entry,
                 const struct branch *branch, struct error *err)
{
    const struct branch flat = {entry->parent ? "  " : "", ""};
    cleanup_buffer struct buffer out = {0};
    if (printer->as_json)
        add_json(printer, entry, branch, &out);
    else if (printer->screen.columns)
        add_for_terminal(printer, entry, branch ?: &flat, &out);
    else
        add_plain(printer, entry, (branch ?: &flat)->lines, &out);
    printer->rows++;
    return fwrite(out.data, out.size, 1, stdout) == 1 || cannot_write(err);
}

bool printer_flush(struct error *err)
{
    return fflush(stdout) == 0 || cannot_write(err);
}

void printer_free(struct printer *printer)
{
    buffer_free(&printer->heading);
}
