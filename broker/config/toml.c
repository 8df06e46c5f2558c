#include "broker/config/toml.h"

#include <ctype.h>
#include <math.h>

#include "common/text/text.h"

enum {
    MAX_DEPTH = 64
};

#define BLANKS " \t"
#define BARE "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"

struct scanner {
    const char *at; /* in text that ends with NUL */
    const char *fault;
    struct arena *arena;
};

/* Where a dotted key leads. */
struct slot {
    json_t *table;
    const char *key;
    int depth;
};

static bool stop(struct scanner *in, const char *fault)
{
    in->fault = in->fault ?: fault;
    return false;
}

static bool take(struct scanner *in, const char *text)
{
    bool found = starts_with(in->at, text);
    in->at += found ? strlen(text) : 0;
    return found;
}

static bool take_spaced(struct scanner *in, const char *text)
{
    in->at += strspn(in->at, BLANKS);
    return take(in, text);
}

static bool take_line_end(struct scanner *in)
{
    if (take_spaced(in, "#"))
        in->at = strchrnul(in->at, '\n');
    return take(in, "\n") || take(in, "\r\n");
}

static void skip_lines(struct scanner *in)
{
    while (take_line_end(in))
        continue;
}

static bool read_escape(struct scanner *in, bool is_long, struct buffer *out)
{
    static const char letters[] = "btnfre\"\\", meanings[] = "\b\t\n\f\r\033\"\\";
    const char *simple = *in->at ? strchr(letters, *in->at) : NULL;
    if (simple) {
        buffer_add_char(out, meanings[simple - letters]);
        in->at++;
        return true;
    }
    if (is_long && in->at[strspn(in->at, BLANKS "\r")] == '\n') {
        in->at += strspn(in->at, BLANKS "\r\n");
        return true;
    }
    size_t digits = take(in, "x") ? 2 : take(in, "u") ? 4 : take(in, "U") ? 8 : 0;
    int64_t code;
    if (!span_to_number((struct span){in->at, digits}, 16, &code) || code == 0 || code > 0x10ffff ||
        (code >= 0xd800 && code <= 0xdfff))
        return stop(in, "a string has a \\ that starts no escape; write \\\\, or use '...'");
    in->at += digits;
    utf8_add(out, (uint32_t)code);
    return true;
}

static const char *read_quoted(struct scanner *in)
{
    const char quote = *in->at;
    bool is_long = take(in, "\"\"\"") || take(in, "'''");
    if (is_long)
        (void)(take(in, "\n") || take(in, "\r\n"));
    else
        in->at++;
    cleanup_buffer struct buffer text = {0};
    while (*in->at != quote || (is_long && (in->at[1] != quote || in->at[2] != quote))) {
        if (!*in->at || (*in->at == '\n' && !is_long)) {
            stop(in, "a string is not closed");
            return NULL;
        }
        if (quote != '"' || !take(in, "\\"))
            buffer_add_char(&text, take(in, "\r\n") ? '\n' : *in->at++);
        else if (!read_escape(in, is_long, &text))
            return NULL;
    }
    while (is_long && in->at[3] == quote)
        buffer_add_char(&text, *in->at++);
    in->at += is_long ? 3 : 1;
    return arena_span(in->arena, buffer_span(&text));
}

static const char *read_name(struct scanner *in)
{
    in->at += strspn(in->at, BLANKS);
    if (*in->at == '"' || *in->at == '\'')
        return read_quoted(in);
    struct span name = {in->at, strspn(in->at, BARE)};
    in->at += name.size;
    return name.size || stop(in, "expected a key") ? arena_span(in->arena, name) : NULL;
}

/* Moves into the slot's table, which is made if need be. Of a list, that is the last item. */
static bool enter(struct scanner *in, struct slot *slot)
{
    if (!json_object_get(slot->table, slot->key))
        json_object_set_new(slot->table, slot->key, json_object());
    json_t *inner = json_object_get(slot->table, slot->key);
    bool is_list = json_is_array(inner);
    slot->table = is_list ? json_array_get(inner, json_array_size(inner) - 1) : inner;
    if ((slot->depth += 1 + is_list) > MAX_DEPTH)
        return stop(in, "it is nested more than 64 deep");
    return json_is_object(slot->table) || stop(in, "a key has both a value and members");
}

static bool read_key(struct scanner *in, struct slot *slot)
{
    while ((slot->key = read_name(in))) {
        if (!take_spaced(in, "."))
            return true;
        if (!enter(in, slot))
            return false;
    }
    return false;
}

static json_t *number_of(const char *word)
{
    int base = word[0] != '0'   ? 10
               : word[1] == 'x' ? 16
               : word[1] == 'o' ? 8
               : word[1] == 'b' ? 2
                                : 10;
    char *end;
    errno = 0;
    long long whole = strtoll(word + (base == 10 ? 0 : 2), &end, base);
    if (!*end)
        return errno ? NULL : json_integer(whole);
    double real = strtod(word, &end);
    return *end ? NULL : isfinite(real) ? json_real(real) : json_string(word);
}

static json_t *read_plain(struct scanner *in)
{
    size_t size = strspn(in->at, BARE "+.:");
    bool is_date =
        size >= 10 && isdigit((unsigned char)*in->at) && in->at[4] == '-' && in->at[7] == '-';
    if (is_date && size == 10 && in->at[10] == ' ' && isdigit((unsigned char)in->at[11]))
        size += 1 + strspn(in->at + 11, BARE "+.:");
    char *word = arena_new(in->arena, char, size + 1);
    for (char *out = word; size--; in->at++) {
        if (*in->at != '_')
            *out++ = *in->at;
    }
    if (string_equal(word, "true") || string_equal(word, "false"))
        return json_boolean(*word == 't');
    if (is_date || (isdigit((unsigned char)*word) && strchr(word, ':')))
        return json_string(word);
    return *word ? number_of(word) : NULL;
}

static json_t *read_value(struct scanner *in, int depth);

static bool read_pair(struct scanner *in, struct slot slot)
{
    if (!read_key(in, &slot))
        return false;
    if (!take_spaced(in, "="))
        return stop(in, "expected = after the key");
    if (json_object_get(slot.table, slot.key))
        return stop(in, "a key is given twice");
    return json_object_set_new(slot.table, slot.key, read_value(in, slot.depth + 1)) == 0;
}

static json_t *read_collection(struct scanner *in, bool is_table, int depth)
{
    cleanup_json json_t *all = is_table ? json_object() : json_array();
    for (bool may_go_on = true;; may_go_on = take(in, ",")) {
        skip_lines(in);
        if (take(in, is_table ? "}" : "]"))
            return take_pointer(&all);
        if (!may_go_on || depth > MAX_DEPTH) {
            stop(in, may_go_on ? "it is nested more than 64 deep" : "expected a comma, ] or }");
            return NULL;
        }
        if (is_table ? !read_pair(in, (struct slot){all, .depth = depth})
                     : json_array_append_new(all, read_value(in, depth + 1)) < 0)
            return NULL;
        skip_lines(in);
    }
}

static json_t *read_value(struct scanner *in, int depth)
{
    if (take_spaced(in, "{") || take(in, "["))
        return read_collection(in, in->at[-1] == '{', depth);
    json_t *value =
        *in->at == '"' || *in->at == '\'' ? json_string(read_quoted(in)) : read_plain(in);
    if (!value)
        stop(in, "expected a value; text needs quotes, and must be UTF-8");
    return value;
}

static bool read_header(struct scanner *in, struct slot *slot)
{
    bool is_item = take(in, "[");
    if (!read_key(in, slot))
        return false;
    if (!take_spaced(in, is_item ? "]]" : "]"))
        return stop(in, "a table's name is not closed");
    if (is_item && !json_object_get(slot->table, slot->key))
        json_object_set_new(slot->table, slot->key, json_array());
    if (is_item &&
        json_array_append_new(json_object_get(slot->table, slot->key), json_object()) < 0)
        return stop(in, "a key is given twice");
    return enter(in, slot);
}

static bool read_lines(struct scanner *in, json_t *top)
{
    struct slot section = {top};
    for (skip_lines(in); *in->at; skip_lines(in)) {
        bool is_header = take(in, "[");
        section = is_header ? (struct slot){top} : section;
        if (is_header ? !read_header(in, &section) : !read_pair(in, section))
            return false;
        if (!take_line_end(in) && *in->at)
            return stop(in, "expected the end of the line");
    }
    return true;
}

json_t *toml_parse(const char *name, struct span text, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    span_skip(&text, "\xef\xbb\xbf");
    const char *start = arena_span(&arena, text);
    struct scanner in = {start, .arena = &arena};
    cleanup_json json_t *top = json_object();
    if (strlen(start) == text.size && read_lines(&in, top))
        return take_pointer(&top);
    size_t line = 1;
    for (const char *c = start; c < in.at; c++)
        line += *c == '\n';
    error_set(err, "%s:%zu: %s", name, line, in.fault ?: "it is not text in UTF-8");
    return NULL;
}

static void write_string(struct buffer *out, const char *text)
{
    buffer_add_char(out, '"');
    for (; *text; text++) {
        if (iscntrl((unsigned char)*text))
            buffer_printf(out, "\\u%04x", (unsigned char)*text);
        else
            buffer_printf(out, "%s%c", strchr("\"\\", *text) ? "\\" : "", *text);
    }
    buffer_add_char(out, '"');
}

static void write_value(struct buffer *out, json_t *value);

static void write_members(struct buffer *out, json_t *table, const char *between)
{
    const char *key, *lead = "";
    json_t *value;
    json_object_foreach (table, key, value) {
        buffer_add_string(out, lead);
        if (*key && !key[strspn(key, BARE)])
            buffer_add_string(out, key);
        else
            write_string(out, key);
        buffer_add_char(out, '=');
        write_value(out, value);
        lead = between;
    }
}

static void write_value(struct buffer *out, json_t *value)
{
    if (json_is_object(value)) {
        buffer_add_char(out, '{');
        write_members(out, value, ",");
        buffer_add_char(out, '}');
    } else if (json_is_array(value)) {
        buffer_add_char(out, '[');
        for (size_t i = 0; i < json_array_size(value); i++) {
            buffer_add_string(out, i ? "," : "");
            write_value(out, json_array_get(value, i));
        }
        buffer_add_char(out, ']');
    } else if (json_is_number(value) || json_is_boolean(value)) {
        cleanup_free char *text = json_dumps(value, JSON_ENCODE_ANY);
        buffer_add_string(out, text ?: "0");
    } else {
        write_string(out, json_string_value(value) ?: "");
    }
}

void toml_write(struct buffer *out, json_t *table)
{
    write_members(out, table, "\n");
    buffer_add_char(out, '\n');
}
