#include "mcp-proxy/json/scan.h"

#include "common/arena.h"
#include "common/text/text.h"
#include "mcp-proxy/json/strings.h"

struct scanner {
    struct document *document;
    const char *start, *at, *end;
    bool has_line_breaks;
    VEC(struct span) keys; /* of the objects that are open, unescaped */
    struct arena unescaped;
    struct buffer scratch;
};

static void skip_space(struct scanner *scanner)
{
    for (; scanner->at < scanner->end && is_json_space(*scanner->at); scanner->at++)
        scanner->has_line_breaks |= *scanner->at == '\n' || *scanner->at == '\r';
}

static bool take(struct scanner *scanner, char c)
{
    bool found = scanner->at < scanner->end && *scanner->at == c;
    scanner->at += found;
    return found;
}

static bool take_mark(struct scanner *scanner, char c)
{
    skip_space(scanner);
    return take(scanner, c);
}

static bool take_word(struct scanner *scanner, const char *word)
{
    struct span rest = {scanner->at, scanner->end - scanner->at};
    bool found = span_skip(&rest, word);
    scanner->at = rest.data;
    return found;
}

static bool take_digits(struct scanner *scanner)
{
    const char *first = scanner->at;
    while (scanner->at < scanner->end && *scanner->at >= '0' && *scanner->at <= '9')
        scanner->at++;
    return scanner->at > first;
}

static bool scan_number(struct scanner *scanner)
{
    take(scanner, '-');
    if (!take(scanner, '0') && !take_digits(scanner))
        return false;
    if (take(scanner, '.') && !take_digits(scanner))
        return false;
    if (!take(scanner, 'e') && !take(scanner, 'E'))
        return true;
    if (!take(scanner, '+'))
        take(scanner, '-');
    return take_digits(scanner);
}

/* Of the escape at `at`, or 0 if it is none. */
static size_t escape_size(const char *at, const char *end)
{
    int64_t unit;
    if (end - at < 2 || *at != '\\')
        return 0;
    switch (at[1]) {
    case '"':
    case '\\':
    case '/':
    case 'b':
    case 'f':
    case 'n':
    case 'r':
    case 't':
        return 2;
    case 'u':
        return end - at >= 6 && span_to_number((struct span){at + 2, 4}, 16, &unit) ? 6 : 0;
    default:
        return 0;
    }
}

/* These three start after the opening mark. */
static bool scan_string(struct scanner *scanner)
{
    const char *first = scanner->at, *at = first, *end = scanner->end;
    bool non_ascii = false;
    while ((at = find_special(at, end, &non_ascii)) == end || *at != '"') {
        size_t size = escape_size(at, end);
        if (!size)
            return false;
        at += size;
    }
    if (non_ascii && scanner->document->is_utf8)
        scanner->document->is_utf8 = span_is_utf8((struct span){first, at - first});
    scanner->at = at + 1;
    return true;
}

static bool scan_value(struct scanner *scanner, int depth);

static bool scan_array(struct scanner *scanner, int depth)
{
    if (take_mark(scanner, ']'))
        return true;
    do {
        if (!scan_value(scanner, depth))
            return false;
    } while (take_mark(scanner, ','));
    return take(scanner, ']');
}

static bool scan_key(struct scanner *scanner)
{
    skip_space(scanner);
    const char *first = scanner->at;
    if (first == scanner->end || *first != '"' || !scan_value(scanner, 0))
        return false;
    struct span key = unquote((struct span){first, scanner->at - first}, &scanner->scratch);
    if (key.data != first + 1)
        key.data = arena_span(&scanner->unescaped, key);
    vec_push(&scanner->keys, key);
    return true;
}

static bool scan_object(struct scanner *scanner, int depth)
{
    if (take_mark(scanner, '}'))
        return true;
    size_t outer = scanner->keys.count;
    do {
        if (!scan_key(scanner) || !take_mark(scanner, ':') || !scan_value(scanner, depth))
            return false;
    } while (take_mark(scanner, ','));
    if (spans_repeat(scanner->keys.items + outer, scanner->keys.count - outer))
        scanner->document->flaw = "an object in it has the same key twice";
    scanner->keys.count = outer;
    return take(scanner, '}');
}

static bool scan_value(struct scanner *scanner, int depth)
{
    skip_space(scanner);
    const char *first = scanner->at;
    if (first == scanner->end)
        return false;
    if (*first != '"' && *first != '[' && *first != '{')
        return *first > '9' ? take_word(scanner, "true") || take_word(scanner, "false") ||
                                  take_word(scanner, "null")
                            : scan_number(scanner);
    if (*first != '"' && depth == MAX_JSON_DEPTH)
        return false;

    __auto_type extents = &scanner->document->long_values;
    size_t place = extents->count;
    vec_push(extents, (struct extent){first - scanner->start});
    scanner->at++;
    bool ok = *first == '"'   ? scan_string(scanner)
              : *first == '[' ? scan_array(scanner, depth + 1)
                              : scan_object(scanner, depth + 1);
    extents->items[place].size = scanner->at - first;
    if (scanner->at - first < LONG_VALUE_BYTES)
        extents->count = place;
    return ok;
}

static int compare_spans(const void *a, const void *b)
{
    return span_compare(*(const struct span *)a, *(const struct span *)b);
}

bool spans_repeat(struct span *spans, size_t count)
{
    bool few = count <= 12;
    if (!few)
        qsort(spans, count, sizeof *spans, compare_spans);
    for (size_t i = 1; i < count; i++)
        for (size_t j = few ? 0 : i - 1; j < i; j++)
            if (span_equal(spans[i], spans[j]))
                return true;
    return false;
}

struct span json_trim(struct span text)
{
    span_skip(&text, BYTE_ORDER_MARK);
    while (text.size && is_json_space(text.data[0]))
        text = span_after(text, 1);
    while (text.size && is_json_space(text.data[text.size - 1]))
        text.size--;
    return text;
}

static struct span on_one_line(struct document *document, struct span text)
{
    struct buffer copy = {0};
    buffer_add(&copy, text.data, text.size);
    for (size_t i = 0; i < copy.size; i++)
        if (copy.data[i] == '\n' || copy.data[i] == '\r')
            copy.data[i] = ' ';
    buffer_free(&document->copy);
    document->copy = copy;
    return buffer_span(&copy);
}

struct json document_read(struct document *document, struct span text)
{
    text = json_trim(text);
    if (text.size == 0 || text.size > UINT32_MAX)
        return document->root;
    document->is_utf8 = true;
    struct scanner scanner = {document, text.data, text.data, text.data + text.size};
    if (scan_value(&scanner, 0) && scanner.at == scanner.end)
        document->root =
            (struct json){scanner.has_line_breaks ? on_one_line(document, text) : text, document};
    free(scanner.keys.items);
    arena_free(&scanner.unescaped);
    buffer_free(&scanner.scratch);
    return document->root;
}

void document_free(struct document *document)
{
    free(document->long_values.items);
    buffer_free(&document->copy);
    *document = (struct document){0};
}
