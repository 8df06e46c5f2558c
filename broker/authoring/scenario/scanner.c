#include "broker/authoring/scenario/scanner.h"

#include <ctype.h>
#include <strings.h>
#include <sys/param.h>

#include "broker/authoring/scenario/scenario.h"
#include "broker/config/json.h"
#include "common/text/text.h"

enum {
    QUOTED_BYTES = 200
};

void scanner_blame(const struct scanner *scanner)
{
    const char *start = scanner->line_start + strspn(scanner->line_start, " \t");
    cleanup_buffer struct buffer line = {0};
    text_add_printable(&line, (struct span){start, MIN(strcspn(start, "\n"), QUOTED_BYTES)},
                       ESCAPE_NEWLINES);
    error_prepend(scanner->err, "%s:%d", scanner->file, scanner->line);
    if (line.size)
        error_append(scanner->err, "\n    %s", line.data);
}

static void advance(struct scanner *scanner, size_t count)
{
    while (count--) {
        if (*scanner->at++ != '\n')
            continue;
        scanner->line_start = scanner->at;
        scanner->line++;
    }
}

static size_t next_character(const struct scanner *scanner, const char *at, uint32_t *c)
{
    return utf8_decode((struct span){at, scanner->end - at}, c);
}

static bool check_encoding(struct scanner scanner)
{
    uint32_t c;
    for (size_t size; scanner.at < scanner.end; advance(&scanner, size)) {
        if (!(size = next_character(&scanner, scanner.at, &c)))
            return fail_here(&scanner, "this is not UTF-8; save the file as UTF-8");
    }
    return true;
}

bool scanner_start(struct scanner *scanner, struct policy_source source, struct arena *arena,
                   struct error *err)
{
    struct span text = source.text;
    if (text.size && memchr(text.data, '\0', text.size))
        return fail(err, "%s: it has NUL bytes, as UTF-16 does; save it as UTF-8", source.name);
    span_skip(&text, BYTE_ORDER_MARK);
    char *copy = arena_new(arena, char, text.size + 1), *end = copy;
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] != '\n' || i == 0 || text.data[i - 1] != '\r')
            *end++ = text.data[i] == '\r' ? '\n' : text.data[i];
    }
    *scanner = (struct scanner){source.name, copy, copy, end, 1, arena, err};
    return check_encoding(*scanner);
}

static void skip_blanks(struct scanner *scanner)
{
    do
        scanner->at += strspn(scanner->at, " \t");
    while (starts_with(scanner->at, "\\\n") && (advance(scanner, 2), true));
}

bool scan_at_line_end(struct scanner *scanner)
{
    skip_blanks(scanner);
    return strchr("#\n", *scanner->at);
}

bool scan_to_line(struct scanner *scanner)
{
    while (scan_at_line_end(scanner)) {
        scanner->at += strcspn(scanner->at, "\n");
        if (!*scanner->at)
            return false;
        advance(scanner, 1);
    }
    return true;
}

struct span scan_indent(const struct scanner *scanner)
{
    return (struct span){scanner->line_start, scanner->at - scanner->line_start};
}

/* What an editor or a web page puts in the place of ASCII. */
static const char *typographic_advice(uint32_t c)
{
    if (c >= 0x2018 && c <= 0x201F)
        return "a curly quote; use a straight ' or \"";
    if (c == 0x2013 || c == 0x2014 || c == 0x2212)
        return "a long dash; use - or --";
    if (c == 0xA0 || c == 0x202F || c == 0x3000 || c == 0xFEFF || (c >= 0x2000 && c <= 0x200B))
        return "a special space, such as a no-break one; use a plain space";
    return c == 0x2192 ? "an arrow sign; use ->" : NULL;
}

static bool check_typography(struct scanner *scanner, const char *at)
{
    uint32_t c = 0;
    const char *advice = next_character(scanner, at, &c) ? typographic_advice(c) : NULL;
    return !advice || fail_here(scanner, "this line has %s", advice);
}

/* The likelier cause of any error that is about to be reported. */
static bool check_rest_of_line(struct scanner *scanner)
{
    for (const char *at = scanner->at; *at && *at != '\n'; at++) {
        if (!check_typography(scanner, at))
            return false;
    }
    return true;
}

static bool fail_to_find(struct scanner *scanner, const char *what)
{
    return check_rest_of_line(scanner) && fail_here(scanner, "expected %s", what);
}

bool scan_finish_line(struct scanner *scanner)
{
    if (scan_at_line_end(scanner))
        return true;
    const char *word =
        check_rest_of_line(scanner) ? scan_word(scanner, PLAIN_WORD, "the end of the line") : NULL;
    return word && fail_here(scanner, "unexpected `%.60s`", word);
}

bool scan_has_word(struct scanner *scanner)
{
    return !scan_at_line_end(scanner) && !starts_with(scanner->at, "->");
}

bool scan_mark(struct scanner *scanner, const char *mark)
{
    skip_blanks(scanner);
    if (!starts_with(scanner->at, mark))
        return false;
    scanner->at += strlen(mark);
    return true;
}

bool scan_phrase(struct scanner *scanner, const char *phrase)
{
    struct scanner ahead = *scanner;
    for (struct span rest = span_of(phrase), word; rest.size;) {
        span_cut(&rest, ' ', &word);
        skip_blanks(&ahead);
        if (strncasecmp(ahead.at, word.data, word.size) != 0 ||
            !strchr(" \t\n,:{", ahead.at[word.size]))
            return false;
        ahead.at += word.size;
    }
    *scanner = ahead;
    return true;
}

struct span scan_peek_letters(struct scanner *scanner)
{
    skip_blanks(scanner);
    struct span letters = {scanner->at};
    while (isalpha((unsigned char)letters.data[letters.size]))
        letters.size++;
    return letters;
}

static bool fail_for_want_of_shell(struct scanner *scanner)
{
    return fail_here(scanner,
                     "a step is one program and its arguments, with no shell to act on `%c`; put "
                     "it in single quotes, or give each command a line of its own",
                     *scanner->at);
}

static bool scan_quoted(struct scanner *scanner, enum word_style style, struct buffer *word)
{
    struct scanner start = *scanner;
    char quote = *scanner->at++;
    for (; *scanner->at != quote; scanner->at++) {
        if (strchr("\n", *scanner->at))
            return check_rest_of_line(&start) &&
                   fail_here(scanner, "a %c is not closed on its line", quote);
        if (quote == '"' && style == SHELL_WORD && strchr("$`", *scanner->at))
            return fail_for_want_of_shell(scanner);
        if (quote == '"' && *scanner->at == '\\' && scanner->at[1] &&
            strchr("\"\\$`", scanner->at[1]))
            scanner->at++;
        buffer_add_char(word, *scanner->at);
    }
    scanner->at++;
    return true;
}

static bool scan_piece(struct scanner *scanner, enum word_style style, struct buffer *word)
{
    if (strchr("'\"", *scanner->at))
        return scan_quoted(scanner, style, word);
    if (style == SHELL_WORD && strchr("|&;<>()$`", *scanner->at))
        return fail_for_want_of_shell(scanner);
    if (!check_typography(scanner, scanner->at))
        return false;
    if (*scanner->at == '\\' && scanner->at[1])
        scanner->at++;
    if (*scanner->at != '\n')
        buffer_add_char(word, *scanner->at);
    advance(scanner, 1);
    return true;
}

const char *scan_word(struct scanner *scanner, enum word_style style, const char *what)
{
    if (!scan_has_word(scanner) || (style == CLAUSE_WORD && *scanner->at == ',')) {
        fail_to_find(scanner, what);
        return NULL;
    }
    cleanup_buffer struct buffer word = {0};
    if (style == SHELL_WORD && *scanner->at == '~' && strchr("/ \t\n", scanner->at[1])) {
        buffer_add_string(&word, SCENARIO_HOME);
        scanner->at++;
    }
    while (!strchr(style == CLAUSE_WORD ? " \t\n," : " \t\n", *scanner->at) &&
           !starts_with(scanner->at, "->")) {
        if (!scan_piece(scanner, style, &word))
            return NULL;
    }
    return arena_span(scanner->arena, buffer_span(&word));
}

struct string_list scan_keep(struct scanner *scanner, const char *const *items, size_t count)
{
    struct string_list kept = {arena_new(scanner->arena, const char *, count + 1)};
    for (; kept.count < count; kept.count++)
        kept.items[kept.count] = items[kept.count];
    return kept;
}

bool scan_words(struct scanner *scanner, enum word_style style, const char *what,
                struct string_list *words)
{
    cleanup_vec VEC(const char *) found = {0};
    do {
        const char *word = scan_word(scanner, style, what);
        if (!word)
            return false;
        vec_push(&found, word);
    } while (scan_has_word(scanner));
    *words = scan_keep(scanner, found.items, found.count);
    return true;
}

const char *scan_text_since(const struct scanner *scanner, const char *start)
{
    struct span text = {start, scanner->at - start};
    while (text.size && isspace((unsigned char)text.data[text.size - 1]))
        text.size--;
    return arena_span(scanner->arena, text);
}

const char *scan_rest_of_line(struct scanner *scanner)
{
    skip_blanks(scanner);
    const char *start = scanner->at;
    while (!strchr("\n", *scanner->at) &&
           !(*scanner->at == '#' && isblank((unsigned char)scanner->at[-1])))
        scanner->at++;
    return scan_text_since(scanner, start);
}

bool scan_at_object(struct scanner *scanner)
{
    skip_blanks(scanner);
    return *scanner->at == '{';
}

bool scan_object(struct scanner *scanner, struct span *json)
{
    if (!scan_at_object(scanner))
        return fail_to_find(scanner, "a JSON object, such as {\"id\": 7}");
    json_error_t error;
    cleanup_json json_t *object = json_loadb(scanner->at, scanner->end - scanner->at,
                                             JSON_DISABLE_EOF_CHECK | JSON_REJECT_DUPLICATES |
                                                 JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL,
                                             &error);
    if (!object)
        return check_rest_of_line(scanner) &&
               fail_here(scanner, "this is not JSON: %s", error.text);
    *json = (struct span){scanner->at, error.position};
    advance(scanner, json->size);
    return true;
}

static bool take_digits(struct scanner *scanner, int64_t *number)
{
    skip_blanks(scanner);
    struct span digits = {scanner->at, strspn(scanner->at, "0123456789")};
    scanner->at += digits.size;
    bool goes_on =
        *scanner->at == '.' || (*scanner->at == ',' && isdigit((unsigned char)scanner->at[1]));
    return span_to_number(digits, 10, number) && !goes_on;
}

bool scan_number(struct scanner *scanner, int64_t least, int64_t most, const char *what,
                 int64_t *number)
{
    return (take_digits(scanner, number) && *number >= least && *number <= most) ||
           fail_to_find(scanner, arena_printf(scanner->arena, "%s from %lld to %lld", what,
                                              (long long)least, (long long)most));
}

struct unit {
    const char *name;
    int64_t worth;
};

/* Returns its worth, or 0. A name of more than two letters may have a plural. */
static int64_t take_unit(struct scanner *scanner, const struct unit *units)
{
    struct span letters = scan_peek_letters(scanner);
    for (; units->name; units++) {
        size_t size = strlen(units->name);
        bool plural = size > 2 && letters.size == size + 1 && letters.data[size] == 's';
        if ((letters.size == size || plural) && strncasecmp(letters.data, units->name, size) == 0) {
            scanner->at += letters.size;
            return units->worth;
        }
    }
    return 0;
}

bool scan_duration(struct scanner *scanner, int64_t *microseconds)
{
    static const struct unit units[] = {
        {"ms", SECOND / 1000},
        {"s", SECOND},
        {"sec", SECOND},
        {"second", SECOND},
        {"m", 60 * SECOND},
        {"min", 60 * SECOND},
        {"minute", 60 * SECOND},
        {"h", 3600 * SECOND},
        {"hour", 3600 * SECOND},
        {"d", DAY},
        {"day", DAY},
        {0},
    };
    *microseconds = 0;
    do {
        int64_t number, worth;
        if (!take_digits(scanner, &number) || !(worth = take_unit(scanner, units)) ||
            number > (3650 * DAY - *microseconds) / worth)
            return fail_to_find(scanner, "a time of at most 3650d in whole numbers, such as 90s, "
                                         "16 minutes or 1h 30m");
        *microseconds += number * worth;
        skip_blanks(scanner);
    } while (isdigit((unsigned char)*scanner->at));
    return true;
}

bool scan_size(struct scanner *scanner, int64_t *bytes)
{
    static const struct unit units[] = {
        {"B", 1},         {"byte", 1},        {"kB", 1000},
        {"MB", 1000000},  {"GB", 1000000000}, {"KiB", 1 << 10},
        {"MiB", 1 << 20}, {"GiB", 1 << 30},   {0},
    };
    bool counted = take_digits(scanner, bytes);
    int64_t worth = take_unit(scanner, units) ?: 1;
    bool attached =
        isalpha((unsigned char)*scanner->at) && !isspace((unsigned char)scanner->at[-1]);
    return (counted && !attached && !__builtin_mul_overflow(*bytes, worth, bytes)) ||
           fail_to_find(scanner, "a size in whole numbers, such as 512, 20kB, 5MB or 16MiB");
}

bool scan_fail_unknown(struct scanner *scanner, const char *what, const char *const *known)
{
    if (!check_rest_of_line(scanner))
        return false;
    struct suggestion nearest = {.word = scan_peek_letters(scanner)};
    cleanup_buffer struct buffer all = {0};
    for (; *known; known++) {
        suggestion_offer(&nearest, span_of(*known));
        buffer_printf(&all, "%s%s", all.size ? ", " : "", *known);
    }
    if (nearest.best.size)
        return fail_here(scanner, "expected %s; did you mean `%.*s`?", what,
                         SPAN_ARG(nearest.best));
    return fail_here(scanner, "expected %s: %s", what, all.data);
}
