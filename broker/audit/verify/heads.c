#include "broker/audit/verify/heads.h"

#include <inttypes.h>
#include <sys/param.h>

#include "broker/audit/verify/evidence.h"
#include "common/text/text.h"

#define MARK "weir-head:"

const char *head_word(const char *identity, const struct head *head, struct arena *arena)
{
    cleanup_buffer struct buffer hash = {0};
    text_add_hex(&hash, head->hash, DIGEST_BYTES);
    return arena_printf(arena, MARK "%s:%" PRId64 ":%s", identity, head->seq, hash.data);
}

static struct span take_digits(struct span *rest)
{
    struct span digits = {rest->data, 0};
    while (digits.size < rest->size && digit_value(rest->data[digits.size]) >= 0)
        digits.size++;
    *rest = span_after(*rest, digits.size);
    return digits;
}

/* Fills all of `out`, in lower case. */
static bool take_hex(struct span *rest, char *out, size_t room)
{
    struct span digits = take_digits(rest);
    if (digits.size != room - 1)
        return false;
    for (size_t i = 0; i < digits.size; i++)
        out[i] = (char)(digits.data[i] | 0x20);
    out[digits.size] = '\0';
    return true;
}

int head_parse(struct span *rest, struct saved_head *head)
{
    const char *mark = memmem(rest->data, rest->size, MARK, strlen(MARK));
    if (!mark)
        return 0;
    *rest = span_after(*rest, mark + strlen(MARK) - rest->data);
    bool is_whole = take_hex(rest, head->identity, sizeof head->identity) && span_skip(rest, ":") &&
                    span_to_number(take_digits(rest), 10, &head->seq) && head->seq > 0 &&
                    span_skip(rest, ":") && take_hex(rest, head->hash, sizeof head->hash);
    return is_whole ? 1 : -1;
}

struct comparison {
    struct history *history;
    const char *identity;
    const struct origin *origin;
    int64_t last;
    struct head_counts *counts;
    struct finding *finding;
    int64_t first_unlike; /* the earliest record that differs from its head, or INT64_MAX */
    int64_t furthest;     /* that any head names */
};

static bool compare(struct comparison *with, const struct saved_head *head, struct error *err)
{
    with->furthest = MAX(with->furthest, head->seq);
    if (head->seq > with->last)
        return true;
    if (head->seq < with->origin->seq) {
        with->counts->pruned++;
        return true;
    }
    cleanup_query struct query query =
        query_start(&with->history->database, "SELECT hash FROM record WHERE seq = ?");
    query_bind_int(&query, head->seq);
    struct span stored = query_row(&query) ? query_bytes(&query, 0) : SPAN("");
    if (head->seq == with->origin->seq)
        stored = (struct span){(const char *)with->origin->hash, DIGEST_BYTES};
    cleanup_buffer struct buffer hex = {0};
    text_add_hex(&hex, stored.data, stored.size);
    if (span_is(buffer_span(&hex), head->hash)) {
        with->counts->matched++;
        with->counts->latest = MAX(with->counts->latest, head->seq);
    } else {
        with->first_unlike = MIN(with->first_unlike, head->seq);
    }
    return query_done(&query, err);
}

static bool compare_all(struct comparison *with, const char *given, struct error *err)
{
    cleanup_buffer struct buffer text = {0};
    if (starts_with(given, MARK))
        buffer_add_string(&text, given);
    else if (!evidence_read(given, &text, err))
        return false;
    struct span rest = buffer_span(&text);
    struct saved_head head;
    int64_t seen = 0, own = 0;
    for (int found; (found = head_parse(&rest, &head)); seen++) {
        if (found < 0)
            return fail(err,
                        "%s: head number %" PRId64 " is cut short or garbled. A head is one word, "
                        "as `weir log head` prints it",
                        given, seen + 1);
        if (!string_equal(head.identity, with->identity))
            continue;
        own++;
        if (!compare(with, &head, err))
            return false;
    }
    if (seen && !own)
        finding_add(with->finding, FLAW_REPLACED, 0, 0,
                    "%s has no head of this history, whose identity is %s: the history was "
                    "replaced, or the head is another's",
                    given, with->identity);
    return seen || fail(err, "%s has no head in it; `weir log head` prints one", given);
}

bool heads_check(struct history *history, struct string_list given, const struct origin *origin,
                 int64_t last, struct head_counts *counts, struct finding *finding,
                 struct error *err)
{
    struct comparison with = {history, history->identity, origin, last, counts, finding, INT64_MAX};
    for (size_t i = 0; i < given.count; i++) {
        if (!compare_all(&with, given.items[i], err))
            return false;
    }
    if (with.first_unlike != INT64_MAX) {
        int64_t alike = counts->latest < with.first_unlike ? counts->latest : 0;
        finding_add(finding, FLAW_REWRITTEN, MIN(MAX(alike, origin->seq) + 1, with.first_unlike),
                    with.first_unlike,
                    "record %" PRId64 " is not the one that the head names: the history was "
                    "rewritten, or cut and continued, at or before it",
                    with.first_unlike);
    }
    if (with.furthest > last)
        finding_add(finding, FLAW_CUT, last + 1, with.furthest,
                    "the history was cut: it ends at record %" PRId64 ", and a head names %" PRId64,
                    last, with.furthest);
    return true;
}
