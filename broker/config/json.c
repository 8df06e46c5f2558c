#include "broker/config/json.h"

#include <ctype.h>

#include "common/text/text.h"

enum {
    EXCERPT_REACH = 60 /* bytes of a long line to show on each side of the place */
};

static bool begins(struct span text, const char *prefix)
{
    return span_skip(&text, prefix);
}

static struct span without_byte_order_mark(struct span text)
{
    return begins(text, BYTE_ORDER_MARK) ? span_between(text.data + 3, span_end(text)) : text;
}

static bool continues_character(char byte)
{
    return (byte & 0xC0) == 0x80;
}

static bool is_one_of(char c, const char *set)
{
    return c && strchr(set, c);
}

/* Adds the line from `start`, and under it a caret that points to `at`. */
static void add_excerpt(struct buffer *out, const char *start, const char *at, const char *end)
{
    const char *first = at - start > EXCERPT_REACH ? at - EXCERPT_REACH : start;
    while (first < at && continues_character(*first))
        first++;
    const char *last = at;
    while (last < end && !is_one_of(*last, "\r\n") && last - at < EXCERPT_REACH)
        last++;
    for (int spare = 3; spare && last < end && continues_character(*last); spare--)
        last++;

    cleanup_buffer struct buffer lead = {0};
    buffer_add_string(&lead, first > start ? "    ..." : "    ");
    text_add_printable(&lead, span_between(first, at), KEEP_NEWLINES);
    buffer_add_string(out, lead.data);
    text_add_printable(out, span_between(at, last), KEEP_NEWLINES);
    buffer_add_string(out, last < end && !is_one_of(*last, "\r\n") ? "...\n" : "\n");
    for (const char *c = lead.data; *c; c++) {
        if (!continues_character(*c))
            buffer_add_char(out, *c == '\t' ? '\t' : ' ');
    }
    buffer_add_char(out, '^');
}

/* Whether a URL on the line has a user name, and so perhaps a password. */
static bool has_user(const char *line, const char *end)
{
    bool in_url = false;
    for (const char *c = line; c < end && *c != '\n'; c++) {
        if (in_url && *c == '@')
            return true;
        in_url = *c != '"' && (in_url || begins(span_between(c, end), "://"));
    }
    return false;
}

static void blame_position(struct json_file file, const char *at, struct error *err)
{
    const char *line_start = file.text.data;
    size_t line = 1;
    size_t column = 1;
    for (const char *c = file.text.data; c < at; c++) {
        column += !continues_character(*c);
        if (*c == '\n') {
            line++;
            column = 1;
            line_start = c + 1;
        }
    }
    cleanup_buffer struct buffer message = {0};
    text_add_printable(&message, span_of(file.name), ESCAPE_NEWLINES);
    buffer_printf(&message, ":%zu:%zu: ", line, column);
    text_add_printable(&message, span_of(err->message), ESCAPE_NEWLINES);
    if (!file.unquoted && !has_user(line_start, span_end(file.text))) {
        buffer_add_char(&message, '\n');
        add_excerpt(&message, line_start, at, span_end(file.text));
    }
    error_set(err, "%s", message.data);
}

/* jansson keeps no positions for values, and reports an error at the end of a token. So finding a
 * place takes a second pass, which only splits the text. The token is empty at the end. */
static struct span token_after(struct span previous, const char *end)
{
    const char *start = span_end(previous);
    while (start < end && is_one_of(*start, " \t\r\n"))
        start++;
    if (start == end)
        return span_between(end, end);

    const char *next = start + 1;
    if (*start == '"') {
        while (next < end && !is_one_of(*next, "\"\n"))
            next += *next == '\\' && next + 1 < end ? 2 : 1;
        next += next < end;
    } else if (!is_one_of(*start, "{}[]:,")) {
        while (next < end && !is_one_of(*next, "{}[]:,\" \t\r\n"))
            next++;
    }
    return span_between(start, next);
}

static struct span first_token(struct span text)
{
    return token_after(span_between(text.data, text.data), span_end(text));
}

/* What the writer of `token` probably meant, or NULL. */
static const char *explain_token(struct span previous, struct span token, const char *complaint)
{
    if (begins(token, "//") || begins(token, "/*") || begins(token, "#"))
        return "JSON has no comments; remove this one";
    if (begins(token, "“") || begins(token, "”") || begins(token, "‘") || begins(token, "’"))
        return "this is a curly quote; JSON needs straight double quotes (\")";
    if (begins(token, "'"))
        return "JSON needs double quotes (\"), not single ones";
    if (begins(token, "```"))
        return "this is a Markdown fence; remove the lines that start with ```";
    if (begins(token, "\u00A0"))
        return "this is a no-break space; replace it with an ordinary one";
    if (strstr(complaint, "invalid escape"))
        return "this string has a backslash that starts no escape; write \\\\ for a backslash";
    if (strstr(complaint, "unexpected newline") || strstr(complaint, "control character 0xd"))
        return "this string does not end on its line; close it with a straight double quote (\")";
    bool after_value = previous.size && !is_one_of(*previous.data, "{[:,");
    if (after_value && is_one_of(*token.data, "\"{[") &&
        (starts_with(complaint, "'}' expected") || starts_with(complaint, "']' expected")))
        return "a comma is missing before this";
    if (!after_value && isalpha((unsigned char)*token.data))
        return "keys and text need double quotes (\"); true, false and null are in lower case";
    return NULL;
}

/* Sets the message, and returns where it applies. */
static const char *explain(struct span text, const json_error_t *error, struct error *err)
{
    const char *stop = text.data + error->position;
    if (json_error_code(error) == json_error_invalid_utf8 ||
        memchr(text.data, 0, text.size < 2 ? text.size : 2)) {
        error_set(err, "this is not UTF-8 text; save the file as UTF-8, not UTF-16 or a code page");
        return stop;
    }
    struct span previous = span_between(text.data, text.data);
    struct span token = first_token(text);
    while (token.size && span_end(token) < stop) {
        previous = token;
        token = token_after(token, span_end(text));
    }

    if (json_error_code(error) == json_error_premature_end_of_input || !token.size) {
        struct span last = token.size ? token : previous;
        error_set(err, last.size ? "the file ends too soon; close each \", [ and {"
                                 : "the file is empty; write at least {}");
        return span_end(last);
    }
    if (span_is(previous, ",") && is_one_of(*token.data, "]}")) {
        error_set(err, "JSON allows no trailing comma; remove it");
        return previous.data;
    }
    const char *meaning = explain_token(previous, token, error->text);
    if (json_error_code(error) == json_error_duplicate_key)
        error_set(err, "duplicate key %.*s; merge the two, or remove one", SPAN_ARG(token));
    else if (json_error_code(error) == json_error_null_character)
        error_set(err, "a string cannot hold \\u0000; remove it");
    else if (meaning)
        error_set(err, "%s", meaning);
    else
        error_set(err, "not valid JSON: %s", error->text);
    return token.data;
}

static json_t *parse(const char *name, struct span text, size_t flags, struct error *err)
{
    text = without_byte_order_mark(text);
    json_error_t error;
    json_t *top =
        json_loadb(text.data, text.size, JSON_REJECT_DUPLICATES | JSON_DECODE_ANY | flags, &error);
    if (!top)
        blame_position((struct json_file){name, text}, explain(text, &error, err), err);
    return top;
}

json_t *json_parse_file(const char *name, struct span text, struct error *err)
{
    return parse(name, text, 0, err);
}

json_t *json_parse_data(const char *name, struct span text, struct error *err)
{
    return parse(name, text, JSON_ALLOW_NUL, err);
}

static bool token_is_key(struct span token, const char *key)
{
    cleanup_json json_t *decoded = json_loadb(token.data, token.size, JSON_DECODE_ANY, NULL);
    return json_is_string(decoded) && string_equal(json_string_value(decoded), key);
}

/* From the first token of a member or an item to the first of the next. */
static struct span next_sibling(struct span token, const char *end)
{
    for (int depth = 0; token.size && (depth || *token.data != ',');
         token = token_after(token, end))
        depth += is_one_of(*token.data, "{[") - is_one_of(*token.data, "}]");
    return token_after(token, end);
}

static struct span find_place(struct span text, const struct json_place *place)
{
    if (!place)
        return first_token(text);
    const char *end = span_end(text);
    struct span token = find_place(text, place->parent);
    if (place->parent && place->parent->key)
        token = token_after(token_after(token, end), end); /* over the key and the colon */
    token = token_after(token, end);
    for (size_t index = 0; token.size; index++, token = next_sibling(token, end)) {
        if (place->key ? token_is_key(token, place->key) : index == place->index)
            break;
    }
    return token;
}

bool json_blame(const struct json_file *file, const struct json_place *place, struct error *err)
{
    struct json_file bare = *file;
    bare.text = without_byte_order_mark(file->text);
    blame_position(bare, find_place(bare.text, place).data, err);
    return false;
}
