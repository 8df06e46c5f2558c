/* One pass for each kind. Each leaps to the few places where its kind can be. */
#include "net-gateway/inspect/items.h"

#include <ctype.h>
#include <strings.h>

#include "common/text/text.h"
#include "common/text/tokens.h"

enum {
    LONGEST_KEY_GAP = 256,
    TOKEN_BLOCK = SHORTEST_KNOWN_TOKEN / 2, /* wherever blocks start, a token holds a whole one */
    LONGEST_DOMAIN = 253,
    LONGEST_TOP_LEVEL = 24,
    LONGEST_CHANCE_ADDRESS = 14,
    NOISE_SAMPLE = 16,
    SHORTEST_CARD = 13,
    LONGEST_CARD = 19,
};

enum character_class {
    DIGIT = 1 << 0,
    LETTER = 1 << 1,
    IN_WORD = 1 << 2,
    IN_TOKEN = 1 << 3,
    IN_MAILBOX = 1 << 4,
    IN_LABEL = 1 << 5,
    IN_CARD = 1 << 6,
    IN_ALL_NAMES = IN_WORD | IN_TOKEN | IN_MAILBOX | IN_LABEL,
};

static const unsigned char classes[256] = {
    ['0' ... '9'] = DIGIT | IN_ALL_NAMES | IN_CARD,
    ['A' ... 'Z'] = LETTER | IN_ALL_NAMES,
    ['a' ... 'z'] = LETTER | IN_ALL_NAMES,
    ['_'] = IN_WORD | IN_TOKEN | IN_MAILBOX,
    ['-'] = IN_TOKEN | IN_MAILBOX | IN_LABEL | IN_CARD,
    ['.'] = IN_TOKEN | IN_MAILBOX,
    ['+'] = IN_MAILBOX,
    [' '] = IN_CARD,
};

struct text {
    char *start;
    char *end;
    struct findings *findings;
};

static bool is(char c, unsigned class)
{
    return classes[(unsigned char)c] & class;
}

static size_t length_of(const char *at, unsigned class)
{
    size_t length = 0;
    while (is(at[length], class))
        length++;
    return length;
}

/* The character `distance` before `at`, or NUL. */
static char before(const struct text *text, const char *at, size_t distance)
{
    return (size_t)(at - text->start) >= distance ? *(at - distance) : '\0';
}

static bool is_wanted(const struct text *text, unsigned kind)
{
    return !(text->findings->kinds & kind);
}

/* Notes an item. Returns whether to overwrite it. */
static bool note(const struct text *text, unsigned kind, struct span item)
{
    struct findings *findings = text->findings;
    VEC_EACH (rule, &findings->network->secrets) {
        if (memmem(rule->placeholder, strlen(rule->placeholder), item.data, item.size))
            return false;
    }
    findings->kinds |= kind & ~findings->masked;
    findings->changed |= (kind & findings->masked) != 0;
    return kind & findings->masked;
}

static void note_and_mask(const struct text *text, unsigned kind, char *item, size_t size)
{
    if (note(text, kind, (struct span){item, size}))
        memset(item, '*', size);
}

/* Follows a key whose lines are numbered, quoted or listed, to its footer or its last long line. */
static const char *end_of_key(const char *end)
{
    const char *at = end;
    while (*at && at - end < LONGEST_KEY_GAP && !(*at == '-' && starts_with(at, PEM_BEGIN))) {
        if (*at == '-' && starts_with(at, PEM_END))
            return at;
        size_t length = base64_length(at);
        at += length ? length : 1;
        end = length >= SHORTEST_KEY_LINE ? at : end;
    }
    return end;
}

static bool may_be_bare_in_json(struct span word)
{
    return span_is(word, "true") || span_is(word, "false") || span_is(word, "null") ||
           (is(word.data[0], DIGIT) && strspn(word.data, "0123456789eE+") >= word.size);
}

static void mask_key(char *at, const char *end)
{
    while (at < end) {
        size_t length = base64_length(at);
        if (length && !may_be_bare_in_json((struct span){at, length}))
            memset(at, '*', length);
        at += length ? length : 1;
    }
}

static void find_keys(const struct text *text)
{
    char *at = text->start;
    while (is_wanted(text, DETECTED_PRIVATE_KEY) &&
           (at = memmem(at, text->end - at, PEM_BEGIN, strlen(PEM_BEGIN)))) {
        struct span body = private_key_body(at);
        struct span line = {body.data, base64_length(body.data)};
        if (line.size && !may_be_bare_in_json(line) && note(text, DETECTED_PRIVATE_KEY, body))
            mask_key(at + (body.data - at), end_of_key(body.data + body.size));
        at += strlen(PEM_BEGIN);
    }
}

static void find_tokens_in_run(const struct text *text, char *at, const char *end)
{
    bool may_hold_web_token = true; /* if the first that starts like one is none, no later one is */
    while (end - at >= SHORTEST_KNOWN_TOKEN && is_wanted(text, DETECTED_TOKEN)) {
        size_t length = is(*at, LETTER) ? known_token_length(at) : 0;
        if (!length && may_hold_web_token && *at == 'e' && starts_with(at, "eyJ")) {
            length = json_web_token_length((struct span){at, end - at});
            may_hold_web_token = false;
        }
        if (length)
            note_and_mask(text, DETECTED_TOKEN, at, length);
        at += length ? length : length_of(at, LETTER | DIGIT) + 1;
    }
}

/* Without a branch for each byte, since in ordinary text none could be foreseen. */
static bool is_token_block(const char *at)
{
    unsigned shared = IN_TOKEN;
#pragma GCC unroll 16
    for (size_t i = 0; i < TOKEN_BLOCK; i++)
        shared &= classes[(unsigned char)at[i]];
    return shared;
}

static void find_tokens(const struct text *text)
{
    for (char *at = text->start; text->end - at >= TOKEN_BLOCK;) {
        if (!is_token_block(at)) {
            at += TOKEN_BLOCK;
            continue;
        }
        char *start = at;
        while (is(before(text, start, 1), IN_TOKEN))
            start--;
        at += length_of(at, IN_TOKEN);
        find_tokens_in_run(text, start, at);
    }
}

/* As in logo@2x.png. Where one is a top-level domain too, it is one that mail hardly uses. */
static bool is_file_extension(struct span label)
{
    static const char extensions[][8] = {
        "avif", "bmp", "cjs", "css",     "diff",   "gif",  "gz",  "htm",  "html", "ico",   "jar",
        "jpeg", "jpg", "js",  "json",    "jsx",    "lock", "log", "map",  "mjs",  "mod",   "patch",
        "pdf",  "png", "rb",  "service", "socket", "svg",  "tar", "tgz",  "tiff", "timer", "toml",
        "ts",   "tsx", "txt", "wasm",    "webp",   "whl",  "xml", "yaml", "yml",  "zip",
    };
    for (size_t i = 0; i < COUNT_OF(extensions) && label.size < sizeof *extensions; i++) {
        if (extensions[i][0] == (label.data[0] | 0x20) && !extensions[i][label.size] &&
            strncasecmp(extensions[i], label.data, label.size) == 0)
            return true;
    }
    return false;
}

/* As in pkg@1.2.3-rc.final or module@v2.x. 163.com is none. */
static bool is_version(const char *at)
{
    at += *at == 'v';
    size_t major = length_of(at, DIGIT);
    return major && at[major] == '.' &&
           (is(at[major + 1], DIGIT) || (at[major + 1] == 'x' && !is(at[major + 2], LETTER)));
}

/* The length of the mail domain that starts at `start`, or 0. */
static size_t domain_length(const char *start)
{
    if (!is(*start, LETTER | DIGIT) || is_version(start))
        return 0;
    const char *last = start;
    for (const char *end;
         *(end = last + length_of(last, IN_LABEL)) == '.' && is(end[1], LETTER | DIGIT);)
        last = end + 1;
    struct span top = {last, length_of(last, LETTER)};
    if (starts_with(last, "xn--"))
        top.size = length_of(last, IN_LABEL);
    size_t length = last + top.size - start;
    bool plausible = last != start && length <= LONGEST_DOMAIN && top.size >= 2 &&
                     top.size <= LONGEST_TOP_LEVEL && !is(start[length], IN_WORD);
    return plausible && !is_file_extension(top) ? length : 0;
}

/* Whether `mailbox` is the user or password of a URL, or the user of an SSH remote. */
static bool is_login(const struct text *text, struct span mailbox, const char *end)
{
    if (span_is(mailbox, "git"))
        return true;
    if (*end == ':' && (end[1] == '~' || end[1 + length_of(end + 1, IN_TOKEN)] == '/'))
        return true;
    const char *at = mailbox.data;
    while (at > text->start && (is(at[-1], IN_MAILBOX) || at[-1] == ':'))
        at--;
    return before(text, at, 1) == '/' && before(text, at, 2) == '/' && before(text, at, 3) == ':';
}

/* Compressed data spells a short address by chance every few megabytes. */
static bool starts_noise(const struct text *text, const char *start)
{
    for (const char *at = start; at < text->end && at - start < NOISE_SAMPLE;) {
        uint32_t c;
        size_t length = utf8_decode((struct span){at, text->end - at}, &c);
        if (length == 0)
            return true;
        at += length;
    }
    return false;
}

static void find_emails(const struct text *text)
{
    for (char *sign = text->start;
         is_wanted(text, DETECTED_EMAIL) && (sign = memchr(sign, '@', text->end - sign)); sign++) {
        char *start = sign;
        while (start > text->start && is(start[-1], IN_MAILBOX))
            start--;
        while (start < sign && !is(*start, IN_WORD))
            start++;
        size_t domain = start < sign ? domain_length(sign + 1) : 0;
        const char *end = sign + 1 + domain;
        if (domain && !is_login(text, (struct span){start, sign - start}, end) &&
            (end - start > LONGEST_CHANCE_ADDRESS || !starts_noise(text, end)))
            note_and_mask(text, DETECTED_EMAIL, start, end - start);
    }
}

#define DIGITS(count) (1U << (count))
#define DIGITS_16_TO_19 (DIGITS(16) | DIGITS(17) | DIGITS(18) | DIGITS(19))

/* The lengths of the card numbers that start with the four digits at `at`, as a set. */
static unsigned issued_lengths(const char *at)
{
    static const struct {
        int first, last;
        unsigned lengths;
    } issuers[] = {
        {2221, 2720, DIGITS(16)},                           /* Mastercard */
        {3000, 3059, DIGITS(14) | DIGITS(16)},              /* Diners Club */
        {3400, 3499, DIGITS(15)},                           /* American Express */
        {3528, 3589, DIGITS_16_TO_19},                      /* JCB */
        {3600, 3699, DIGITS(14) | DIGITS(16)},              /* Diners Club */
        {3700, 3799, DIGITS(15)},                           /* American Express */
        {3800, 3999, DIGITS(14) | DIGITS(16)},              /* Diners Club */
        {4000, 4999, DIGITS(13) | DIGITS(16) | DIGITS(19)}, /* Visa */
        {5100, 5599, DIGITS(16)},                           /* Mastercard */
        {6011, 6011, DIGITS_16_TO_19},                      /* Discover */
        {6200, 6299, DIGITS_16_TO_19},                      /* UnionPay */
        {6440, 6599, DIGITS_16_TO_19},                      /* Discover */
    };
    int prefix = 0;
    for (size_t i = 0; i < 4; i++)
        prefix = prefix * 10 + at[i] - '0';
    for (size_t i = 0; i < COUNT_OF(issuers) && prefix >= issuers[i].first; i++) {
        if (prefix <= issuers[i].last)
            return issuers[i].lengths;
    }
    return 0;
}

static bool passes_luhn(struct span number)
{
    int sum = 0, place = 0;
    for (size_t i = number.size; i--;) {
        if (!is(number.data[i], DIGIT))
            continue;
        int value = (number.data[i] - '0') << (place++ & 1);
        sum += value > 9 ? value - 9 : value;
    }
    return sum % 10 == 0;
}

/* False within a word, an id, a fraction or an exponent. */
static bool may_start_number(const struct text *text, const char *at)
{
    char previous = before(text, at, 1), earlier = before(text, at, 2);
    return !is(previous, IN_WORD) && previous != '-' && !(previous == '.' && is(earlier, DIGIT)) &&
           !(previous == '+' && (earlier | 0x20) == 'e' && is(before(text, at, 3), DIGIT));
}

static bool may_end_number(const char *end)
{
    return !is(*end, IN_WORD) && !(*end == '-' && is(end[1], IN_WORD)) &&
           !(*end == '.' && is(end[1], DIGIT));
}

/* The length of the card number that starts with the `digits` at `start`, or 0. One of more than 16
 * digits must be in groups: in one piece, it is far likelier to be a 64-bit id. */
static size_t card_length(const char *start, size_t digits)
{
    if (digits != 4 && (digits < SHORTEST_CARD || digits > 16))
        return 0;
    unsigned lengths = issued_lengths(start);
    char separator = digits == 4 && is(start[4], IN_CARD) ? start[4] : '\0';
    size_t longest = 0;
    for (const char *end = start + digits; lengths && digits <= LONGEST_CARD;) {
        if (lengths & DIGITS(digits) && may_end_number(end) &&
            passes_luhn((struct span){start, end - start}))
            longest = end - start;
        size_t group = separator && *end == separator ? length_of(end + 1, DIGIT) : 0;
        if (group == 0 || group > 6 || (group < 4 && digits < 12))
            break;
        digits += group;
        end += 1 + group;
    }
    return longest;
}

/* Whether asterisks for the digits from `start` to `end` could spoil JSON. */
static bool may_be_json_number(const struct text *text, const char *start, const char *end)
{
    while (start > text->start && isspace((unsigned char)start[-1]))
        start--;
    char previous = before(text, start, 1), next = end[strspn(end, " \t\r\n")];
    return (previous == ':' || previous == ',' || previous == '[') &&
           (next == ',' || next == '}' || next == ']');
}

static void note_card(const struct text *text, char *card, size_t size)
{
    if (!note(text, DETECTED_CARD, (struct span){card, size}))
        return;
    bool bare = length_of(card, DIGIT) == size && may_be_json_number(text, card, card + size);
    memset(card, bare ? '0' : '*', size);
    *card = bare ? '1' : '*';
}

static bool may_be_in_card(char first, char second)
{
    unsigned a = classes[(unsigned char)first], b = classes[(unsigned char)second];
    return ((a & b & IN_CARD) | ((a | b) & DIGIT)) == (IN_CARD | DIGIT);
}

static void find_cards(const struct text *text)
{
    char *at = text->start;
    while (text->end - at >= SHORTEST_CARD && is_wanted(text, DETECTED_CARD)) {
        /* A number that starts before `last` holds it, and the character before it. */
        char *last = at + SHORTEST_CARD - 1;
        if (!may_be_in_card(last[-1], *last))
            at = last;
        while (at < last) {
            size_t digits = length_of(at, DIGIT);
            size_t length = digits >= 4 && may_start_number(text, at) ? card_length(at, digits) : 0;
            if (length)
                note_card(text, at, length);
            at += length ? length : digits ? digits : 1;
        }
    }
}

void items_find(char *text, size_t size, struct findings *findings)
{
    const struct text whole = {text, text + size, findings};
    find_keys(&whole);
    find_tokens(&whole);
    find_emails(&whole);
    find_cards(&whole);
}
