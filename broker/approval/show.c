#include "broker/approval/show.h"

#include <sys/param.h>

#include "broker/config/file_policy.h"
#include "broker/history/encoding.h"
#include "common/members.h"
#include "common/text/text.h"

/* What the agent could have written follows a bar. */
#define AGENTS_TEXT "| "

enum {
    LABEL_COLUMNS = 15,
    LEAST_TEXT_COLUMNS = 8,
    LONG_REQUEST_LINES = 16,
};

struct page {
    struct buffer *out;
    size_t columns;
    size_t lines;
    json_t *rows; /* if they are wanted in place of text */
};

static void add_ascii(struct buffer *out, struct span text)
{
    for (size_t length; text.size; text = span_after(text, length ?: 1)) {
        uint32_t c;
        length = utf8_decode(text, &c);
        if (!length || stands_for_stray_byte(c))
            buffer_printf(out, "\\x%02x", length ? c & 0xFF : (unsigned char)*text.data);
        else if (c == '\n') /* with a break, or it would pass for a backslash and an n */
            buffer_add_string(out, "\\n\n");
        else if (c < ' ' || c > '~')
            buffer_printf(out, "\\u{%x}", c);
        else
            buffer_add_char(out, (char)c);
    }
}

static void add_row(struct page *page, const char *label, const char *margin, struct span text)
{
    if (page->rows) {
        json_array_append_new(page->rows, json_pack("[ss%]", label, text.data, text.size));
        return;
    }
    cleanup_buffer struct buffer ascii = {0};
    add_ascii(&ascii, text);
    struct span rest = buffer_span(&ascii);
    size_t taken = 2 + LABEL_COLUMNS + strlen(margin);
    size_t room = MAX(page->columns, taken + LEAST_TEXT_COLUMNS) - taken;
    do {
        const char *end = rest.size ? memchr(rest.data, '\n', MIN(rest.size, room + 1)) : NULL;
        struct span line = {rest.data, end ? (size_t)(end - rest.data) : MIN(rest.size, room)};
        buffer_printf(page->out, "  %-*.*s%s%.*s\n", LABEL_COLUMNS, LABEL_COLUMNS - 1, label,
                      margin, SPAN_ARG(line));
        rest = span_after(rest, line.size + (end != NULL));
        label = "";
        page->lines++;
    } while (rest.size);
}

static void add_json_row(struct page *page, const char *label, json_t *value)
{
    cleanup_buffer struct buffer json = {0};
    if (json_is_string(value))
        buffer_add(&json, json_string_value(value), json_string_length(value));
    else if (json_is_array(value) ? json_array_size(value) : value && !json_is_false(value))
        encode_json(&json, value);
    if (json.size)
        add_row(page, label, AGENTS_TEXT, buffer_span(&json));
}

/* A command's line spells out its program, arguments and flags. The hashes tell a person nothing.
 */
static bool is_worth_showing(json_t *item, const char *field)
{
    static const char *const opaque[] = {"operation", "tree", "ancestor_effects", "ancestor_ids",
                                         NULL};
    static const char *const in_line[] = {"command", "program",    "args",
                                          "flags",   "subcommand", NULL};
    return !string_is_among(field, opaque) &&
           !(string_equal(text_in(item, "kind"), "shell:exec") && string_is_among(field, in_line));
}

static bool has_body(json_t *item)
{
    json_t *bytes = json_object_get(json_object_get(item, "input"), "body_bytes");
    return string_equal(text_in(item, "kind"), "http:request") &&
           (!json_is_integer(bytes) || json_integer_value(bytes));
}

static void add_request(struct page *page, json_t *item)
{
    add_json_row(page, text_in(item, "kind"), json_object_get(item, "summary"));
    const char *field;
    json_t *value;
    json_object_foreach (json_object_get(item, "input"), field, value) {
        if (is_worth_showing(item, field))
            add_json_row(page, field, value);
    }
    if (*text_in(item, "body") && is_file_action(text_in(item, "kind"))) {
        add_json_row(page, "part of", json_object_get(item, "body"));
        add_row(page, "note", "", SPAN("an answer covers every file that this changes"));
    } else if (*text_in(item, "body")) {
        add_json_row(page, "body", json_object_get(item, "body"));
    } else if (has_body(item)) {
        add_row(page, "body", "", SPAN("not shown; an answer covers any in its place"));
    }
}

static void add_fact(struct page *page, const char *label, const char *text)
{
    if (*text)
        add_row(page, label, "", span_of(text));
}

/* These come after the request, so that a long one cannot push them off the screen. */
static void add_facts(struct page *page, json_t *item, struct arena *arena)
{
    if (page->lines > LONG_REQUEST_LINES)
        add_fact(page, "note", arena_printf(arena, "the request takes %zu lines", page->lines));
    json_t *secrets = json_object_get(item, "secrets"), *rules = json_object_get(item, "rules");
    for (size_t i = 0; i < json_array_size(secrets); i++)
        add_fact(page, "carries secret", json_string_value(json_array_get(secrets, i)));
    add_json_row(page, "agent", json_object_get(item, "agent"));
    add_fact(page, "session", text_in(item, "session"));
    add_fact(page, "workspace", text_in(item, "workspace"));
    for (size_t i = 0; i < json_array_size(rules); i++) {
        json_t *rule = json_array_get(rules, i);
        const char *description = text_in(rule, "description");
        add_fact(page, "rule",
                 arena_printf(arena, "%s%s%s", text_in(rule, "id"), *description ? ": " : "",
                              description));
    }
    add_json_row(page, "why", json_object_get(item, "reason")); /* it may quote the agent */
}

static const char *time_left(json_t *item, struct arena *arena)
{
    cleanup_buffer struct buffer text = {0};
    text_add_duration(&text, number_in(item, "seconds_left"));
    return arena_span(arena, buffer_span(&text));
}

void show_prompt(struct buffer *out, json_t *prompt, size_t columns)
{
    cleanup_arena struct arena arena = {0};
    struct page page = {out, columns};
    buffer_printf(out, "Prompt %lld\n", number_in(prompt, "id"));
    add_request(&page, prompt);
    add_facts(&page, prompt, &arena);
    long long waiting = number_in(prompt, "waiting");
    if (waiting > 1)
        add_fact(&page, "waiting", arena_printf(&arena, "%lld identical requests", waiting));
    add_fact(&page, "refused in", time_left(prompt, &arena));
}

json_t *show_prompt_rows(json_t *prompt)
{
    cleanup_arena struct arena arena = {0};
    struct page page = {.rows = json_array()};
    add_request(&page, prompt);
    add_facts(&page, prompt, &arena);
    return page.rows;
}

void show_grant(struct buffer *out, json_t *grant, size_t columns)
{
    cleanup_arena struct arena arena = {0};
    struct page page = {out, columns};
    buffer_printf(out, "Grant %lld\n", number_in(grant, "id"));
    add_request(&page, grant);
    add_facts(&page, grant, &arena);
    add_fact(&page, "covers",
             string_equal(text_in(grant, "scope"), "rules")
                 ? "all that only these rules are against, for this agent and workspace"
                 : "this very request, for this agent and workspace");
    const char *by = text_in(grant, "by");
    add_fact(&page, "granted by",
             arena_printf(&arena, "%s%s%s", text_in(grant, "user"), *by ? ", as " : "", by));
    add_fact(&page, "expires in", time_left(grant, &arena));
}
