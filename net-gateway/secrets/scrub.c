/* A search for all spellings at once. Encoders disagree on which punctuation to escape, so each
 * such character may stand in any of its forms. Most of a text is never read: a window that holds a
 * pair of bytes which no spelling has near its start cannot be the start of one. */
#include "net-gateway/secrets/scrub.h"

#include <ctype.h>
#include <sys/param.h>

#include "net-gateway/secrets/basic.h"

enum {
    WIDEST_WINDOW = 32,
    SHORTEST_BASE64 = 8,
    MOST_LET_THROUGH = 3,
    MOST_FORMS = 6,
    LONGEST_FORM = 6,
};

/* A set of pairs of bytes. It ignores their top bits. */
struct pairs {
    uint64_t bits[128][2];
};

struct scrubber {
    VEC(struct buffer) spellings;
    size_t window;      /* no spelling is shorter */
    size_t reach;       /* nor longer, however it is escaped */
    struct pairs first; /* that start a spelling */
    struct pairs early; /* within WIDEST_WINDOW of a start */
    bool found;
    struct buffer tail;   /* the end of the stream that may start a secret, as it came */
    struct buffer unsent; /* the end that is held back, scrubbed as far as is known */
};

static void pairs_add(struct pairs *pairs, unsigned char a, unsigned char b)
{
    pairs->bits[a & 127][b >> 6 & 1] |= UINT64_C(1) << (b & 63);
}

static bool pairs_have(const struct pairs *pairs, const char *pair)
{
    unsigned char a = pair[0], b = pair[1];
    return pairs->bits[a & 127][b >> 6 & 1] >> (b & 63) & 1;
}

struct form {
    char text[7];
    unsigned char size;
};

/* The ways to write `c` in a URL or in JSON, itself first. None starts another, which is why % and
 * \ have only one: add_value spells them out. Returns how many there are. */
static size_t forms_of(char c, struct form forms[MOST_FORMS])
{
    size_t count = 0;
    forms[count++] = (struct form){{c}, 1};
    if (c < ' ' || c > '~' || isalnum((unsigned char)c) || c == '%' || c == '\\')
        return count;
    const char high = '0' + (c >> 4);
    const char lows[] = {"0123456789ABCDEF"[c & 15], "0123456789abcdef"[c & 15]};
    for (size_t i = 0; i < COUNT_OF(lows); i++) {
        forms[count++] = (struct form){{'%', high, lows[i]}, 3};
        forms[count++] = (struct form){{'\\', 'u', '0', '0', high, lows[i]}, 6};
    }
    if (c == ' ')
        forms[count++] = (struct form){"+", 1};
    else if (c == '"' || c == '/')
        forms[count++] = (struct form){{'\\', c}, 2};
    return count;
}

/* Notes the pairs that can start within the first character of `rest`. */
static void note_pairs(struct pairs *pairs, struct span rest)
{
    struct form forms[MOST_FORMS], next[MOST_FORMS];
    size_t count = forms_of(rest.data[0], forms);
    size_t next_count = rest.size > 1 ? forms_of(rest.data[1], next) : 0;
    for (const struct form *form = forms; form < forms + count; form++) {
        for (size_t i = 1; i < form->size; i++)
            pairs_add(pairs, form->text[i - 1], form->text[i]);
        for (size_t i = 0; i < next_count; i++)
            pairs_add(pairs, form->text[form->size - 1], next[i].text[0]);
    }
}

void scrubber_add(struct scrubber *scrubber, struct span spelling)
{
    if (spelling.size == 0)
        return;
    VEC_EACH (known, &scrubber->spellings) {
        if (span_equal(buffer_span(known), spelling))
            return;
    }
    struct buffer copy = {0};
    buffer_add(&copy, spelling.data, spelling.size);
    vec_push(&scrubber->spellings, copy);

    scrubber->reach = MAX(scrubber->reach, LONGEST_FORM * spelling.size);
    if (spelling.size < scrubber->window)
        scrubber->window = spelling.size;
    note_pairs(&scrubber->first, spelling);
    for (size_t i = 0; i < spelling.size && i < scrubber->window; i++)
        note_pairs(&scrubber->early, (struct span){spelling.data + i, spelling.size - i});
}

static void add_escaped(struct scrubber *scrubber, const char *value, const char *percent,
                        const char *backslash)
{
    cleanup_secret struct buffer escaped = {0};
    buffer_reserve(&escaped, 3 * strlen(value));
    for (; *value; value++) {
        if (*value == '%' || *value == '\\')
            buffer_add_string(&escaped, *value == '%' ? percent : backslash);
        else
            buffer_add_char(&escaped, *value);
    }
    scrubber_add(scrubber, buffer_span(&escaped));
}

/* The characters that depend on nothing but `value`, when it starts `offset` bytes into a group. */
static void add_base64(struct scrubber *scrubber, struct span value, size_t offset)
{
    size_t start = (offset * 8 + 5) / 6, end = (offset + value.size) * 8 / 6;
    if (end < start + SHORTEST_BASE64)
        return;
    cleanup_secret struct buffer shifted = {0};
    cleanup_secret struct buffer encoded = {0};
    buffer_add(&shifted, "..", offset);
    buffer_add(&shifted, value.data, value.size);
    base64_add(&encoded, buffer_span(&shifted));

    struct span spelling = {encoded.data + start, end - start};
    scrubber_add(scrubber, spelling);
    for (char *at = encoded.data; (at = strpbrk(at, "+/"));)
        *at = *at == '+' ? '-' : '_';
    scrubber_add(scrubber, spelling);
}

static void add_value(struct scrubber *scrubber, const char *value)
{
    scrubber_add(scrubber, span_of(value));
    if (strpbrk(value, "%\\")) {
        add_escaped(scrubber, value, "%25", "%5C");
        add_escaped(scrubber, value, "%25", "%5c");
        add_escaped(scrubber, value, "%", "\\\\");
    }
    for (size_t offset = 0; offset < 3; offset++)
        add_base64(scrubber, span_of(value), offset);
}

struct scrubber *scrubber_new(struct secret_values values)
{
    if (values.count == 0)
        return NULL;
    struct scrubber *scrubber = allocate(sizeof *scrubber);
    scrubber->window = WIDEST_WINDOW;
    VEC_EACH (secret, &values) {
        add_value(scrubber, secret->value);
        add_value(scrubber, secret->key_id);
        add_value(scrubber, secret->session);
    }
    return scrubber;
}

void scrubber_free(struct scrubber *scrubber)
{
    if (!scrubber)
        return;
    VEC_EACH (spelling, &scrubber->spellings)
        buffer_wipe(spelling);
    free(scrubber->spellings.items);
    buffer_wipe(&scrubber->tail);
    buffer_wipe(&scrubber->unsent);
    explicit_bzero(scrubber, sizeof *scrubber);
    free(scrubber);
}

/* The size of the escape for `c` that agrees with `text` as far as that goes, or 0. */
static size_t match_escape(char c, struct span text)
{
    if (text.data[0] != '%' && text.data[0] != '\\' && text.data[0] != '+')
        return 0;
    struct form forms[MOST_FORMS];
    size_t count = forms_of(c, forms);
    for (const struct form *form = forms + 1; form < forms + count; form++) {
        if (memcmp(form->text, text.data, form->size < text.size ? form->size : text.size) == 0)
            return form->size;
    }
    return 0;
}

/* How much of `text` is `spelling`: 0 if it differs, more than there is if it ends too soon. */
static size_t match(struct span spelling, struct span text)
{
    size_t at = 0;
    for (size_t i = 0; i < spelling.size; i++) {
        if (at >= text.size)
            return text.size + 1;
        struct span rest = {text.data + at, text.size - at};
        size_t size = rest.data[0] == spelling.data[i] ? 1 : match_escape(spelling.data[i], rest);
        if (size == 0)
            return 0;
        at += size;
    }
    return at;
}

struct search {
    const struct scrubber *scrubber;
    struct span text;
    size_t sent; /* how much of the text has gone already */
    char *copy;  /* of the rest, to be overwritten */
    size_t open; /* where the first spelling starts that the text ends within, or its size */
    bool found;
};

static void search_at(struct search *search, size_t start)
{
    struct span rest = {search->text.data + start, search->text.size - start};
    if (search->scrubber->window > 1 && rest.size > 1 &&
        !pairs_have(&search->scrubber->first, rest.data))
        return;
    size_t from = start > search->sent ? start : search->sent;
    VEC_EACH (spelling, &search->scrubber->spellings) {
        size_t size = match(buffer_span(spelling), rest);
        search->found |= size && size <= rest.size;
        if (size > rest.size)
            search->open = start < search->open ? start : search->open;
        else if (start + size > from)
            memset(search->copy + (from - search->sent), '*', start + size - from);
    }
}

/* Overwrites in `copy`, which lacks the first `sent` bytes of `text`. */
static struct search overwrite(const struct scrubber *scrubber, struct span text, size_t sent,
                               char *copy)
{
    struct search search = {scrubber, text, sent, copy, .open = text.size};
    size_t start = 0, checked = 0; /* the pairs between the two are all early ones */
    while (start + scrubber->window <= text.size) {
        size_t last = start + scrubber->window - 1, at = last;
        size_t limit = start > checked ? start : checked;
        while (at > limit && pairs_have(&scrubber->early, text.data + at - 1))
            at--;
        checked = last;
        if (at > limit)
            start = at;
        else
            search_at(&search, start++);
    }
    while (start < text.size)
        search_at(&search, start++);
    return search;
}

void scrub_whole(const struct scrubber *scrubber, struct span text, struct buffer *out)
{
    char *copy = buffer_reserve(out, text.size);
    buffer_add(out, text.data, text.size);
    overwrite(scrubber, text, 0, copy);
}

const char *scrub_string(const struct scrubber *scrubber, const char *text, struct arena *arena)
{
    char *copy = arena_string(arena, text);
    overwrite(scrubber, span_of(text), 0, copy);
    return string_equal(copy, text) ? text : copy;
}

static void keep_end(struct buffer *kept, struct span text, size_t size)
{
    buffer_resize(kept, 0);
    buffer_add(kept, text.data + text.size - size, size);
}

static size_t printable_end(struct span text, size_t limit)
{
    size_t size = 0;
    while (size < text.size && size < limit &&
           isprint((unsigned char)text.data[text.size - size - 1]))
        size++;
    return size;
}

void scrub_piece(struct scrubber *scrubber, struct span piece, struct buffer *out)
{
    if (piece.size == 0)
        return;
    cleanup_secret struct buffer joined = {0};
    struct span text = piece;
    if (scrubber->tail.size) {
        buffer_reserve(&joined, scrubber->tail.size + piece.size);
        buffer_add(&joined, scrubber->tail.data, scrubber->tail.size);
        buffer_add(&joined, piece.data, piece.size);
        text = buffer_span(&joined);
    }
    size_t unsent = scrubber->unsent.size + piece.size;
    char *copy = buffer_reserve(out, unsent);
    buffer_add(out, scrubber->unsent.data, scrubber->unsent.size);
    buffer_add(out, piece.data, piece.size);

    size_t shared = MIN(text.size, unsent);
    struct search search = overwrite(scrubber, text, text.size - shared, copy + unsent - shared);
    scrubber->found |= search.found;
    size_t tail = text.size - search.open;
    size_t held =
        MAX(MIN(tail, unsent), printable_end((struct span){copy, unsent}, scrubber->reach));
    keep_end(&scrubber->tail, text, tail);
    keep_end(&scrubber->unsent, buffer_span(out), held);
    buffer_resize(out, out->size - held);
}

void scrub_pause(struct scrubber *scrubber, struct buffer *out)
{
    size_t tail = scrubber->tail.size;
    size_t held = tail <= MOST_LET_THROUGH ? 0 : MIN(tail, scrubber->unsent.size);
    buffer_add(out, scrubber->unsent.data, scrubber->unsent.size);
    keep_end(&scrubber->unsent, buffer_span(out), held);
    buffer_resize(out, out->size - held);
}

void scrub_finish(struct scrubber *scrubber, struct buffer *out)
{
    buffer_add(out, scrubber->unsent.data, scrubber->unsent.size);
    buffer_resize(&scrubber->unsent, 0);
    buffer_resize(&scrubber->tail, 0);
}

bool scrubber_has_found(const struct scrubber *scrubber)
{
    return scrubber->found;
}
