#include "broker/mcp/review.h"

#include <jansson.h>

#include "broker/config/diff.h"
#include "broker/mcp/pins.h"
#include "common/text/text.h"

struct review {
    const struct workspace *workspace;
    FILE *out;
    size_t count;
    struct buffer summary;
};

/* A model reads these, and a terminal shows nothing for them. */
static bool is_invisible(uint32_t c)
{
    return c == 0xAD || c == 0xFEFF || (c >= 0x200B && c <= 0x200F) ||
           (c >= 0x2060 && c <= 0x206F) || (c >= 0xFE00 && c <= 0xFE0F) ||
           (c >= 0xE0000 && c <= 0xE0FFF);
}

/* Indented, and with a line for each line of a description. */
static void add_readable(struct buffer *out, struct span definition)
{
    json_auto_t *json = json_loadb(definition.data, definition.size, JSON_ALLOW_NUL, NULL);
    cleanup_free char *indented = json_dumps(json, JSON_INDENT(2));
    struct span rest = indented ? span_of(indented) : definition;
    while (rest.size) {
        uint32_t c = 0;
        size_t length = utf8_decode(rest, &c) ?: 1;
        if (c == '\\' && rest.size > 1)
            length++;
        if (is_invisible(c))
            buffer_printf(out, "\\u{%x}", c);
        else
            buffer_add(out, rest.data, length);
        if (span_is((struct span){rest.data, length}, "\\n"))
            buffer_add_string(out, "\n      ");
        rest = span_after(rest, length);
    }
    buffer_add_char(out, '\n');
}

static void describe_change(const char *server, const struct pin *pin, struct buffer *diff,
                            struct buffer *summary)
{
    cleanup_buffer struct buffer name = {0};
    buffer_add_string(&name, "tool ");
    text_add_printable(&name, span_of(pin->tool), ESCAPE_NEWLINES);
    buffer_add_string(&name, " of ");
    text_add_printable(&name, span_of(server), ESCAPE_NEWLINES);
    buffer_printf(summary, "The %s has changed: ", name.data);
    if (pin->pending.text.size == 0) {
        buffer_printf(summary, "not shown, as it is too large (SHA-256 %s)\n", pin->pending.hash);
        return;
    }
    cleanup_buffer struct buffer before = {0};
    cleanup_buffer struct buffer after = {0};
    add_readable(&before, pin->pinned.text);
    add_readable(&after, pin->pending.text);
    buffer_printf(diff, "--- %s (trusted)\n+++ %s (now)\n", name.data, name.data);
    struct diff_totals lines = diff_add(diff, buffer_span(&before), buffer_span(&after));
    buffer_printf(summary, "+%zu -%zu lines\n", lines.added, lines.removed);
}

static bool review_server(const struct pin_file *file, void *context, struct error *err)
{
    struct review *review = context;
    cleanup_buffer struct buffer diff = {0};
    size_t earlier = review->count;
    VEC_EACH (pin, &file->pins) {
        if (!*pin->pending.hash)
            continue;
        describe_change(file->server, pin, &diff, &review->summary);
        review->count++;
    }
    if (review->count == earlier)
        return true;
    if (fprintf(review->out, "%s\n", buffer_string(&diff)) < 0 || fflush(review->out) != 0)
        return fail_errno(err, "cannot show how the tools have changed");
    return pins_accept(review->workspace, file, err);
}

bool review_tools(const struct workspace *workspace, FILE *out, size_t *count, struct error *err)
{
    struct review review = {workspace, out};
    bool reviewed = pins_each(workspace, review_server, &review, err);
    /* The summary comes last, where a long definition cannot push it off the screen. */
    fputs(buffer_string(&review.summary), out);
    fflush(out);
    buffer_free(&review.summary);
    *count += review.count;
    return reviewed;
}
