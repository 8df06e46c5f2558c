/* Whatever fits on the line stays on it. What does not is split at its loosest operators, and then
 * inside its brackets. The source's own layout counts only in where its comments stand and, between
 * rules, in its blank lines, so a second pass changes nothing. */
#include "policy-lang/format/format.h"

#include <sys/param.h>

#include "policy-lang/format/words.h"
#include "policy-lang/syntax/syntax.h"

enum {
    STEP = 2,
    MAX_INDENT = 60,
    SHORT_REST = 12, /* columns that are not worth a line of their own, such as ` >= 60` */
};

struct printer {
    const struct word *words;
    struct buffer *out;
    const char *line_end;
    size_t column;
    size_t indent;    /* of the line, not counting what a comment forced */
    bool starts_line; /* the next word does */
    bool after_blank; /* and a blank line comes before it and its comments */
    bool between_rules;
};

/* The words from `start` up to `end`, and the columns that must follow them on their last line. */
struct range {
    size_t start, end;
    size_t tail;
};

static void add_text(struct printer *printer, struct span text)
{
    if (printer->out->size <= POLICY_MAX_SOURCE_BYTES)
        buffer_add(printer->out, text.data, text.size);
    const char *line_end = memrchr(text.data, '\n', text.size);
    if (line_end)
        printer->column = utf8_count(span_after(text, line_end + 1 - text.data));
    else
        printer->column += utf8_count(text);
}

static void add_line_end(struct printer *printer, bool blank, size_t indent)
{
    if (printer->column) { /* else this is the top of the file */
        add_text(printer, span_of(printer->line_end));
        if (blank)
            add_text(printer, span_of(printer->line_end));
    }
    for (size_t i = 0; i < MIN(indent, MAX_INDENT); i++)
        add_text(printer, SPAN(" "));
}

static void start_line(struct printer *printer, size_t indent)
{
    printer->indent = indent;
    printer->starts_line = true;
}

/* Returns whether to keep a blank line after them. */
static bool put_comments(struct printer *printer, struct span gap, size_t indent)
{
    bool keeps_blanks = printer->between_rules;
    for (;;) {
        struct comment comment = gap_next(&gap);
        bool blank = keeps_blanks && comment.line_ends > 1;
        if (!comment.text.size)
            return blank && printer->between_rules;
        if (comment.line_ends || !printer->column) {
            add_line_end(printer, blank, indent);
            printer->after_blank = false;
        } else {
            add_text(printer, SPAN(" "));
        }
        add_text(printer, comment.text);
        keeps_blanks = true;
    }
}

static void put_word(struct printer *printer, size_t index)
{
    const struct word *word = &printer->words[index];
    size_t indent = printer->indent + (printer->starts_line ? 0 : STEP);
    bool closes = printer->starts_line && word->role == ROLE_CLOSE;
    bool blank = put_comments(printer, word->gap, indent + (closes ? STEP : 0));
    if (printer->starts_line || word->commented)
        add_line_end(printer, (blank || printer->after_blank) && word->kind != TOKEN_END, indent);
    else if (word->spaced)
        add_text(printer, SPAN(" "));
    add_text(printer, word->text);
    printer->starts_line = printer->after_blank = printer->between_rules = false;
}

static void put_words(struct printer *printer, size_t start, size_t end)
{
    for (size_t i = start; i < end; i++)
        put_word(printer, i);
}

static size_t width_of(const struct printer *printer, struct range range)
{
    return printer->words[range.end - 1].right - printer->words[range.start].left + range.tail;
}

static bool fits(const struct printer *printer, struct range range)
{
    const struct word *first = &printer->words[range.start];
    size_t column = printer->starts_line ? MIN(printer->indent, MAX_INDENT)
                    : first->commented   ? MIN(printer->indent + STEP, MAX_INDENT)
                                         : printer->column + first->spaced;
    return column + width_of(printer, range) <= LINE_COLUMNS;
}

/* Puts it on the line if it fits. */
static bool put_whole(struct printer *printer, struct range range)
{
    if (range.start < range.end && !fits(printer, range))
        return false;
    put_words(printer, range.start, range.end);
    return true;
}

/* The columns that the words from `start` up to `end` add to a line; none after a comment. */
static size_t added_width(const struct printer *printer, size_t start, size_t end)
{
    size_t width = printer->words[end - 1].right - printer->words[start - 1].right;
    return start < end && printer->words[start].commented ? 0 : width;
}

static size_t after(const struct printer *printer, size_t index)
{
    return MAX(index, printer->words[index].partner) + 1;
}

/* The first word with the role outside any brackets, or else the range's end. */
static size_t find_role(const struct printer *printer, struct range range, enum role role)
{
    size_t i = range.start;
    while (i < range.end && printer->words[i].role != role)
        i = after(printer, i);
    return i;
}

static void put_expression(struct printer *printer, struct range range, bool nested);

/* Several to a line, except in a scope or a record. */
static void put_items(struct printer *printer, struct range range, bool one_a_line)
{
    size_t indent = printer->indent;
    bool shares_line = false;
    while (range.start < range.end) {
        size_t comma = find_role(printer, range, ROLE_SEPARATOR), end = MIN(comma + 1, range.end);
        struct range item = {range.start, comma, end - comma + (end == range.end ? range.tail : 0)};
        if (!shares_line || printer->words[item.start].commented || !fits(printer, item))
            start_line(printer, indent);
        shares_line = !one_a_line && fits(printer, item);
        put_expression(printer, item, true);
        put_words(printer, comma, end);
        range.start = end;
    }
}

static void put_brackets(struct printer *printer, struct range range)
{
    if (put_whole(printer, range))
        return;
    enum role role = printer->words[range.start].role;
    struct range inside = {range.start + 1, range.end - 1};
    bool close_follows = inside.start == inside.end || role == ROLE_PATTERNS;
    if (printer->words[inside.end].commented)
        close_follows = false;
    put_word(printer, range.start);
    size_t indent = printer->indent;
    if (inside.start < inside.end) {
        inside.tail = close_follows ? strlen(" }") + range.tail : 0;
        start_line(printer, indent + STEP);
        if (role == ROLE_BLOCK || role == ROLE_PARENTHESES)
            put_expression(printer, inside, false);
        else
            put_items(printer, inside, role == ROLE_SCOPE || role == ROLE_RECORD);
    }
    if (!close_follows)
        start_line(printer, indent);
    put_word(printer, inside.end);
    printer->indent = indent;
}

static size_t find_brackets(const struct printer *printer, size_t start, size_t end)
{
    while (start < end && printer->words[start].role < ROLE_BLOCK)
        start++;
    return start;
}

/* An operand, which can be split only inside its brackets: by choice, the wider ones. */
static void put_operand(struct printer *printer, struct range range)
{
    while (!put_whole(printer, range)) {
        size_t open = find_brackets(printer, range.start, range.end);
        put_words(printer, range.start, open);
        if (open == range.end)
            return;
        struct range brackets = {open, after(printer, open)};
        size_t next = find_brackets(printer, brackets.end, range.end);
        size_t rest = added_width(printer, brackets.end, range.end) + range.tail;
        bool splits_later = next < range.end && (printer->words[next].role == ROLE_BLOCK ||
                                                 rest > width_of(printer, brackets));
        brackets.tail = splits_later ? added_width(printer, brackets.end, next + 1) : rest;
        put_brackets(printer, brackets);
        range.start = brackets.end;
    }
}

/* Comparisons and arithmetic fill their lines, which end with an operator. */
static void put_operands(struct printer *printer, struct range range)
{
    size_t indent = printer->indent + STEP;
    for (bool first = true; range.start < range.end; first = false) {
        size_t sign = find_role(printer, range, ROLE_OPERATOR), end = MIN(sign + 1, range.end);
        size_t rest = added_width(printer, sign, range.end);
        bool ends_soon = rest <= SHORT_REST;
        struct range operand = {range.start, sign,
                                ends_soon ? rest + range.tail : added_width(printer, sign, end)};
        if (!first && operand.start < operand.end && !fits(printer, operand) &&
            (indent + width_of(printer, operand) <= LINE_COLUMNS ||
             find_brackets(printer, operand.start, operand.end) == operand.end))
            start_line(printer, indent);
        put_operand(printer, operand);
        put_words(printer, sign, end);
        range.start = end;
    }
}

/* Where the later lines of something that starts here go. */
static size_t hanging_indent(const struct printer *printer, bool nested)
{
    return printer->indent + (nested || !printer->starts_line ? STEP : 0);
}

/* An operand to a line. The operator ends a line in Cedar and starts one in a temporal block,
 * unless a comment is in the way. None counts from `limit` on. */
static void put_chain(struct printer *printer, struct range range, size_t limit, enum role role,
                      bool nested)
{
    size_t indent = hanging_indent(printer, nested);
    for (size_t sign; (sign = find_role(printer, (struct range){range.start, limit}, role)) < limit;
         range.start = sign + 1) {
        const struct word *word = &printer->words[sign];
        bool leads = word->commented || (word->temporal && !word[1].commented);
        size_t tail = leads ? 0 : added_width(printer, sign, sign + 1);
        put_expression(printer, (struct range){range.start, sign, tail}, true);
        if (leads)
            start_line(printer, indent);
        put_word(printer, sign);
        if (!leads)
            start_line(printer, indent);
    }
    put_expression(printer, range, true);
}

static size_t find_branch(const struct printer *printer, struct range range, enum role role)
{
    size_t i = range.start;
    for (size_t inner = 0; i < range.end; i = after(printer, i)) {
        enum role found = printer->words[i].role;
        if (found == role && !inner)
            break;
        inner += found == ROLE_IF;
        inner -= found == ROLE_ELSE && inner;
    }
    return i;
}

/* Returns false, having put nothing, if `test` is not the start of a whole `if`. */
static bool put_if(struct printer *printer, struct range range, size_t test, size_t indent)
{
    size_t then = find_branch(printer, (struct range){test + 1, range.end}, ROLE_THEN);
    size_t otherwise = find_branch(printer, (struct range){then + 1, range.end}, ROLE_ELSE);
    if (otherwise >= range.end)
        return false;
    put_words(printer, range.start, test + 1);
    put_expression(printer, (struct range){test + 1, then}, true);
    start_line(printer, indent);
    put_word(printer, then);
    put_expression(printer, (struct range){then + 1, otherwise}, true);
    start_line(printer, indent);
    put_word(printer, otherwise);
    range.start = otherwise + 1;
    if (printer->words[range.start].role != ROLE_IF || !put_if(printer, range, range.start, indent))
        put_expression(printer, range, true);
    return true;
}

/* `exists (x: T). BODY`, or `count ... where BODY`. Several `exists` share a line. */
static void put_binding(struct printer *printer, struct range range, size_t binding)
{
    size_t indent = printer->indent + STEP;
    for (;;) {
        size_t next = find_role(printer, (struct range){binding + 1, range.end}, ROLE_BINDING);
        if (next == range.end || printer->words[binding + 1].role != ROLE_KEYWORD ||
            !fits(printer, (struct range){range.start, next + 1, strlen(" (")}))
            break;
        binding = next;
    }
    struct range body = {binding + 1, range.end, range.tail};
    bool enclosed = printer->words[body.start].role == ROLE_PARENTHESES &&
                    after(printer, body.start) == body.end && !printer->words[body.start].commented;
    put_operands(printer, (struct range){range.start, body.start, enclosed ? strlen(" (") : 0});
    if (!enclosed)
        start_line(printer, indent);
    put_expression(printer, body, false);
}

static void put_since(struct printer *printer, struct range range, size_t since, bool nested)
{
    size_t indent = hanging_indent(printer, nested);
    put_operands(printer, (struct range){range.start, since});
    start_line(printer, indent);
    put_word(printer, since);
    put_expression(printer, (struct range){since + 1, range.end, range.tail}, true);
}

/* A `nested` one is an item or an operand, and must not seem to be several. */
static void put_expression(struct printer *printer, struct range range, bool nested)
{
    if (put_whole(printer, range))
        return;
    size_t test = find_role(printer, range, ROLE_IF);
    if (test < range.end && put_if(printer, range, test, hanging_indent(printer, nested)))
        return;
    size_t binding = find_role(printer, range, ROLE_BINDING);
    struct range head = {range.start, binding};
    size_t since = find_role(printer, head, ROLE_SINCE);
    if (find_role(printer, head, ROLE_OR) < binding)
        put_chain(printer, range, binding, ROLE_OR, nested);
    else if (find_role(printer, head, ROLE_AND) < binding)
        put_chain(printer, range, binding, ROLE_AND, nested);
    else if (since < binding)
        put_since(printer, range, since, nested);
    else if (binding + 1 < range.end)
        put_binding(printer, range, binding);
    else
        put_operands(printer, range);
}

/* The end of the annotation, the effect with its scope, the clause or the macro at `start`. */
static size_t find_line_end(const struct printer *printer, size_t start)
{
    const struct word *words = printer->words;
    if (span_is(words[start].text, "@"))
        return words[start + 2].role == ROLE_LIST ? after(printer, start + 2) : start + 2;
    while (words[start].role != ROLE_SCOPE && words[start].role != ROLE_BLOCK &&
           words[start + 1].kind != TOKEN_END)
        start++;
    return after(printer, start);
}

static bool ends_rule(const struct printer *printer, size_t index)
{
    const struct word *word = &printer->words[index];
    return word->kind == TOKEN_END || span_is(word->text, ";");
}

/* A blank line is added between two rules unless both are a line long, or a comment is there. */
static void put_source(struct printer *printer)
{
    bool was_short = true;
    size_t i = 0;
    for (; printer->words[i].kind != TOKEN_END; i++) {
        bool is_short = ends_rule(printer, find_line_end(printer, i));
        printer->between_rules = true;
        printer->after_blank = !is_short || !was_short;
        was_short = is_short;
        for (size_t end; !ends_rule(printer, i); i = end) {
            end = find_line_end(printer, i);
            start_line(printer, 0);
            if (span_is(printer->words[i].text, "@"))
                put_words(printer, i, end);
            else
                put_operand(printer, (struct range){i, end, ends_rule(printer, end)});
        }
        if (printer->words[i].commented)
            start_line(printer, 0);
        put_word(printer, i);
    }
    printer->between_rules = true;
    start_line(printer, 0);
    put_word(printer, i);
}

static bool same_comments(struct span a, struct span b)
{
    for (;;) {
        struct span left = gap_next(&a).text, right = gap_next(&b).text;
        if (!left.size || !span_equal(left, right))
            return span_equal(left, right);
    }
}

static bool says_the_same(struct compiler *compiler, const word_vec *words, struct span text)
{
    const struct policy_source result = {"(formatted)", text};
    struct lexer lexer = lexer_start(compiler, &result);
    const char *end = text.data;
    VEC_EACH (word, words) {
        struct span found = lexer_next(&lexer).place.text;
        if (!span_equal(found, word->text) ||
            !same_comments(word->gap, (struct span){end, found.data - end}))
            return false;
        end = found.data + found.size;
    }
    return !compiler->failed;
}

/* The first outside a string. */
static const char *line_end_of(const word_vec *words)
{
    VEC_EACH (word, words) {
        const char *first = memchr(word->gap.data, '\n', word->gap.size);
        if (first)
            return first > word->gap.data && first[-1] == '\r' ? "\r\n" : "\n";
    }
    return "\n";
}

static bool parses(struct compiler *compiler, const struct policy_source *source)
{
    struct program program = {0};
    parse_source(compiler, source, &program);
    program_free(&program);
    return !compiler->failed;
}

bool policy_format(const struct policy_source *source, struct buffer *out, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    struct compiler compiler = {.arena = &arena, .err = err};
    const struct policy_source *kept = source_keep(&compiler, source);
    if (compiler.failed)
        return false;
    struct error unused;
    if (!parses(&compiler, kept)) {
        /* It may be another engine's, and the standards allow a few things that Weir does not. */
        compiler = (struct compiler){.arena = &arena, .err = &unused, .standard = true};
        if (!parses(&compiler, kept))
            return false;
    }

    size_t mark = source->text.size - kept->text.size;
    buffer_add(out, source->text.data, mark);
    cleanup_vec word_vec words = words_read(&compiler, kept);
    put_source(&(struct printer){words.items, out, line_end_of(&words)});
    if (out->size > POLICY_MAX_SOURCE_BYTES)
        return fail(err, "%s: formatted, it would pass the limit of %d MB; split it", source->name,
                    POLICY_MAX_SOURCE_BYTES >> 20);
    if (!says_the_same(&compiler, &words, span_after(buffer_span(out), mark)))
        return fail(err, "%s: formatting would change more than its layout; this is a bug in Weir",
                    source->name);
    return true;
}
