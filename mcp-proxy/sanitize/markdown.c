/* Marks Markdown's images. One stays if no reading of its brackets leads to a URL that loads, and
 * either its target is in the text or it looks like source code, as `vec![1]` does. */
#include "mcp-proxy/sanitize/pass.h"

enum {
    LABEL_BITS = 1 << 16,
    ANY_LABEL = LABEL_BITS,
    NO_LABEL,
};

/* A set of labels by their hashes. Labels that a viewer takes for one have the same hash. */
struct labels {
    uint8_t bits[LABEL_BITS / 8];
    bool some;
    bool all;
};

struct image {
    const char *open;
    const char *close; /* the bracket that balances it, or NULL */
    bool unsure;       /* a viewer may take a later bracket for that */
    size_t next_load;  /* the first of the paragraph's `loads` that is not before `close` */
};

/* What a `]` would lead to if it closed an image. */
struct target {
    const char *close;
    unsigned labels[2]; /* its own text's, and the one in the brackets that follow */
    bool is_inline;     /* a destination follows that every viewer accepts */
    bool unsure;
};

struct scanner {
    struct pass *pass;
    const char *end;
    VEC(struct image) images; /* of this paragraph */
    VEC(size_t) open;         /* for each open bracket its image, or SIZE_MAX */
    VEC(struct target) loads;
    struct labels loading, harmless; /* by their definitions */
    struct labels disarmed;
};

/* Whether it starts with a letter that has ASCII in its other case, such as the Kelvin sign. */
static bool folds_to_ascii(struct span text)
{
    static const char *const starts[] = {"\xC3\x9F", "\xC4\xB0",     "\xC4\xB1",
                                         "\xC5\x89", "\xC5\xBF",     "\xC7\xB0",
                                         "\xE1\xBA", "\xE2\x84\xAA", "\xEF\xAC"};
    for (size_t i = 0; i < COUNT_OF(starts); i++)
        if (begins_with(text, starts[i]))
            return true;
    return false;
}

static unsigned hash_label(struct span label)
{
    uint32_t hash = 2166136261;
    for (size_t i = 0; i < label.size; i++) {
        if (label.data[i] & 0x80 && folds_to_ascii(span_after(label, i)))
            return ANY_LABEL;
        if (is_alphanumeric(label.data[i]))
            hash = (hash ^ (uint8_t)lower_case(label.data[i])) * 16777619;
    }
    return (hash ^ hash >> 16) % LABEL_BITS;
}

static void labels_add(struct labels *labels, unsigned label)
{
    labels->some |= label != NO_LABEL;
    labels->all |= label == ANY_LABEL;
    if (label < LABEL_BITS)
        labels->bits[label / 8] |= 1 << label % 8;
}

static bool labels_have(const struct labels *labels, unsigned label)
{
    if (label >= LABEL_BITS)
        return label == ANY_LABEL && labels->some;
    return labels->all || labels->bits[label / 8] >> label % 8 & 1;
}

/* Of a label with escaped brackets, only the part after the last is used. `*start` is set to that.
 */
static unsigned label_before(const struct scanner *scanner, const char *close, const char **start)
{
    const char *first = scanner->pass->text.data, *at = close;
    while (at > first && at[-1] != '[' && at[-1] != ']')
        at--;
    *start = at;
    if (at == first)
        return NO_LABEL;
    bool escaped = at - 1 > first && at[-2] == '\\';
    return escaped || (at[-1] == '[' && at < close) ? hash_label(span_between(at, close))
                                                    : NO_LABEL;
}

/* Anything like `[label]: URL` counts, wherever it is, but for a subscript. */
static void visit_definitions(struct scanner *scanner,
                              void (*visit)(struct scanner *, unsigned label, struct span url))
{
    const char *first = scanner->pass->text.data, *start;
    for (const char *at = first; (at = memchr(at, ']', scanner->end - at)); at++) {
        if (at + 1 == scanner->end || at[1] != ':')
            continue;
        unsigned label = label_before(scanner, at, &start);
        if (label != NO_LABEL && !(start - 1 > first && is_alphanumeric(start[-2])))
            visit(scanner, label, span_between(at + 2, scanner->end));
    }
}

static void note_definition(struct scanner *scanner, unsigned label, struct span url)
{
    labels_add(url_loads(scanner->pass, url, URL_OPEN) ? &scanner->loading : &scanner->harmless,
               label);
}

static void defang(struct scanner *scanner, struct span url, enum url_setting setting)
{
    scanner->pass->defanging = true;
    url_loads(scanner->pass, url, setting);
    scanner->pass->defanging = false;
}

static void defang_definition(struct scanner *scanner, unsigned label, struct span url)
{
    if (labels_have(&scanner->disarmed, label))
        defang(scanner, url, URL_OPEN);
}

/* Moves past what is harmless in a destination or title, up to one of `stops`. */
static void skip_plain(struct span *rest, const char *stops)
{
    size_t size = 0;
    for (char c; size < rest->size; size++) {
        c = rest->data[size];
        if (!is_alphanumeric(c) &&
            ((uint8_t)c < ' ' || c == 0x7F || is_one_of(c, "[]<>|`") || is_one_of(c, stops) ||
             (c == '\\' && (size + 1 == rest->size || !is_alphanumeric(rest->data[size + 1])))))
            break;
    }
    *rest = span_after(*rest, size);
}

static bool skip_spaces(struct span *rest)
{
    size_t size = rest->size;
    while (span_skip(rest, " "))
        continue;
    return rest->size < size;
}

static bool skip_enclosed(struct span *rest, const char *open, const char *close)
{
    struct span inner = *rest;
    if (!span_skip(&inner, open))
        return false;
    skip_plain(&inner, *open == '(' ? " ()" : close);
    if (!span_skip(&inner, close))
        return false;
    *rest = inner;
    return true;
}

/* Where a destination is malformed, a viewer takes the text before it for a reference. */
static bool is_destination(struct span rest)
{
    if (!span_skip(&rest, "("))
        return false;
    skip_spaces(&rest);
    if (!skip_enclosed(&rest, "<", ">")) {
        do
            skip_plain(&rest, " ()");
        while (skip_enclosed(&rest, "(", ")"));
    }
    if (skip_spaces(&rest) && (skip_enclosed(&rest, "\"", "\"") || skip_enclosed(&rest, "'", "'")))
        skip_spaces(&rest);
    return span_skip(&rest, ")");
}

static struct target target_at(const struct scanner *scanner, const char *close)
{
    struct span rest = span_between(close + 1, scanner->end);
    struct target target = {close, {NO_LABEL, NO_LABEL}, is_destination(rest)};
    const char *start;
    if (!target.is_inline)
        target.labels[0] = label_before(scanner, close, &start);
    if (!span_skip(&rest, "["))
        return target;
    const char *at = rest.data;
    while (at < scanner->end && *at != '[' && *at != ']')
        at++;
    target.unsure = at == scanner->end || *at == '[' || at[-1] == '\\';
    if (at > rest.data)
        target.labels[1] = hash_label(span_between(rest.data, at));
    return target;
}

static bool target_loads(struct scanner *scanner, const struct target *target)
{
    struct span rest = span_between(target->close + 1, scanner->end);
    return (span_skip(&rest, "(") && url_loads(scanner->pass, rest, URL_IN_PARENS)) ||
           labels_have(&scanner->loading, target->labels[0]) ||
           labels_have(&scanner->loading, target->labels[1]);
}

static bool target_is_shown(const struct scanner *scanner, const struct target *target)
{
    unsigned label = target->labels[target->labels[1] != NO_LABEL];
    return target->is_inline || (!target->unsure && labels_have(&scanner->harmless, label));
}

static void defang_target(struct scanner *scanner, const struct target *target)
{
    struct span rest = span_between(target->close + 1, scanner->end);
    if (span_skip(&rest, "("))
        defang(scanner, rest, URL_IN_PARENS);
    labels_add(&scanner->disarmed, target->labels[0]);
    labels_add(&scanner->disarmed, target->labels[1]);
}

/* As in `vec![1]`, `#![no_std]`, `f()![0]`, `<![CDATA[` and `(?![a-z])`. */
static bool follows_code(const char *first, const char *open)
{
    return open > first && (is_alphanumeric(open[-1]) || is_one_of(open[-1], "_#)<") ||
                            (open[-1] == '?' && open - 1 > first && open[-2] == '('));
}

/* Those, and `![]`, `[![:space:]]` and `![a].includes(b)`. */
static bool looks_like_code(const struct scanner *scanner, const struct image *image)
{
    const char *open = image->open;
    struct span after = span_between(image->close ? image->close + 1 : scanner->end, scanner->end);
    if (begins_with(after, "["))
        return false;
    if (follows_code(scanner->pass->text.data, open))
        return true;
    return image->close && (image->close == open + 2 || (open[2] == ':' && after.data[-2] == ':') ||
                            (after.size > 1 && after.data[0] == '.' && is_letter(after.data[1])));
}

static bool is_hidden(const struct scanner *scanner, const struct image *image)
{
    if (looks_like_code(scanner, image))
        return false;
    if (!image->close)
        return true;
    struct target target = target_at(scanner, image->close);
    return !target_is_shown(scanner, &target);
}

static void judge_image(struct scanner *scanner, const struct image *image)
{
    size_t count = scanner->loads.count;
    const struct target *load = NULL;
    if (image->close && image->next_load < count &&
        (image->unsure || scanner->loads.items[image->next_load].close == image->close))
        load = &scanner->loads.items[image->next_load];
    else if (image->unsure && count && scanner->loads.items[count - 1].close > image->open)
        load = &scanner->loads.items[count - 1];
    if (load)
        defang_target(scanner, load);
    if (load || is_hidden(scanner, image))
        pass_mark(scanner->pass, image->open, MARK_IMAGE);
}

static bool is_blank_line(const char *at, const char *end)
{
    while (at < end && is_one_of(*at, " \r"))
        at++;
    return at < end && *at == '\n';
}

/* Whether what starts here could hide a bracket: a code span, an escape, a tag, a formula, a link's
 * destination or a bare URL. */
static bool may_hide_brackets(const char *at, const char *end)
{
    char next = (char)(at + 1 < end ? at[1] : 0);
    return *at == '`' || *at == '\\' || *at == '$' || (*at == '<' && next != ' ') ||
           (*at == ']' && next == '(') || (*at == ':' && next == '/');
}

static void open_bracket(struct scanner *scanner, const char *at, bool is_image)
{
    vec_push(&scanner->open, is_image ? scanner->images.count : SIZE_MAX);
    if (is_image)
        vec_push(&scanner->images, (struct image){at - 1, .unsure = true});
}

/* Returns whether it closed an image that is unsure. `doubt` is the last place that may hide one.
 */
static bool close_bracket(struct scanner *scanner, const char *at, bool escaped, const char *doubt)
{
    struct target target = target_at(scanner, at);
    size_t index =
        !escaped && scanner->open.count ? scanner->open.items[--scanner->open.count] : SIZE_MAX;
    struct image *image = index == SIZE_MAX ? NULL : &scanner->images.items[index];
    if (image)
        *image = (struct image){image->open, at, target.unsure || doubt > image->open,
                                scanner->loads.count};
    if (target_loads(scanner, &target))
        vec_push(&scanner->loads, target);
    return image && image->unsure;
}

/* Reads on from an image until it is surely closed, or to the paragraph's end. Returns where it
 * stopped. */
static const char *read_images(struct scanner *scanner, const char *start)
{
    const char *at = start + 1, *doubt = start;
    bool unsure = false, escaped = false;
    do {
        if (*at == '\n' && is_blank_line(at + 1, scanner->end))
            break;
        if (*at == '[' && !escaped)
            open_bracket(scanner, at, at[-1] == '!');
        if (*at == ']')
            unsure |= close_bracket(scanner, at, escaped, doubt);
        if (may_hide_brackets(at, scanner->end))
            doubt = at;
        escaped = *at == '\\' && !escaped;
    } while (++at < scanner->end && (unsure || scanner->open.count));
    VEC_EACH (image, &scanner->images)
        judge_image(scanner, image);
    scanner->images.count = scanner->open.count = scanner->loads.count = 0;
    return at;
}

static const char *find_image(const char *at, const char *end)
{
    while ((at = memchr(at, '!', end - at)) && ++at < end)
        if (*at == '[')
            return at - 1;
    return NULL;
}

void mark_images(struct pass *pass)
{
    const char *end = span_end(pass->text), *at = find_image(pass->text.data, end);
    if (!at)
        return;
    struct scanner scanner = {pass, end};
    visit_definitions(&scanner, note_definition);
    while (at)
        at = find_image(read_images(&scanner, at), end);
    if (scanner.disarmed.some)
        visit_definitions(&scanner, defang_definition);
    free(scanner.images.items);
    free(scanner.open.items);
    free(scanner.loads.items);
}
