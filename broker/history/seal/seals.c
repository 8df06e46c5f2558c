#include "broker/history/seal/seals.h"

#include <inttypes.h>

#include "common/text/base64.h"
#include "common/text/text.h"

enum {
    TAG_BYTES = 15
};

bool seal_must_follow(const struct record *record)
{
    switch (record->kind) {
    case RECORD_CLOSED:
        return record->session == 0;
    case RECORD_SESSION_END:
    case RECORD_ANSWER:
    case RECORD_GRANT:
    case RECORD_PRUNED:
        return true;
    default:
        return false;
    }
}

bool seal_is_overdue(const struct record *record, int64_t latest)
{
    return record->kind >= RECORD_ALLOWED && record->seq - latest >= RECORDS_BETWEEN_SEALS;
}

bool seal_parse(const struct record *record, struct seal *seal)
{
    struct span rest = record->body;
    return span_skip(&rest, "{\"previous\":\"") && span_cut(&rest, '"', &seal->previous) &&
           span_skip(&rest, ",\"signature\":\"") && span_cut(&rest, '"', &seal->signature) &&
           span_skip(&rest, ",\"tag\":\"") && span_cut(&rest, '"', &seal->tag) &&
           span_is(rest, "}") && record->name.size == KEY_ID_DIGITS && !record->note.size;
}

void seal_add_statement(struct buffer *out, const char *identity, const struct record *record,
                        struct span previous, const unsigned char covered[DIGEST_BYTES])
{
    buffer_printf(out, "weir seal %s %" PRId64 " %" PRId64 " %" PRId64 " %" PRId64 " %" PRId64 " ",
                  identity, record->seq, record->clock, record->time, record->session,
                  record->link);
    text_add_hex(out, covered, DIGEST_BYTES);
    buffer_add_char(out, ' ');
    buffer_add(out, previous.data, previous.size);
}

static void add_tag(struct buffer *out, const struct seal_key *key, struct span statement,
                    struct span signature)
{
    cleanup_buffer struct buffer both = {0};
    buffer_put_bytes(&both, statement);
    buffer_put_bytes(&both, signature);
    unsigned char code[DIGEST_BYTES];
    seal_key_code(key, buffer_span(&both), code);
    base64_add(out, (struct span){(const char *)code, TAG_BYTES});
}

bool seals_load_key(struct history *history, const char *state_root, struct error *err)
{
    if (history->seal_key)
        return true;
    if (!(history->seal_key = seal_key_open(state_root, MAKE_IF_ABSENT, err)))
        return false;
    /* No tag's message begins like this one: those begin with their length. */
    cleanup_buffer struct buffer purpose = {0};
    buffer_printf(&purpose, "weir tokens %s", history->identity);
    seal_key_code(history->seal_key, buffer_span(&purpose), history->token_key.bytes);
    return true;
}

static bool find_own_latest(struct history *history, struct error *err)
{
    return seals_load_key(history, NULL, err) &&
           history_find_marker(history, RECORD_SEAL, seal_key_public(history->seal_key)->id,
                               &history->own_seal, err);
}

/* Appends the hash of the key's latest seal in base64, unless that is gone, or is not as this key
 * made it, or no longer fits the record before it. */
static bool vouch_for_latest(struct history *history, struct buffer *hash, struct error *err)
{
    cleanup_query struct query query =
        query_start(&history->database, "SELECT hash FROM record WHERE seq = ?");
    query_bind_int(&query, history->own_seal - 1);
    struct span stored = query_row(&query) ? query_bytes(&query, 0) : SPAN("");
    if (stored.size != DIGEST_BYTES)
        return query_done(&query, err);
    struct head before = {0};
    memcpy(before.hash, stored.data, DIGEST_BYTES);

    cleanup_arena struct arena arena = {0};
    struct record record;
    struct seal seal;
    if (!history_get(history, history->own_seal, &record, &arena, err))
        return false;
    if (!seal_parse(&record, &seal))
        return true;
    cleanup_buffer struct buffer statement = {0}, tag = {0};
    seal_add_statement(&statement, history->identity, &record, seal.previous, before.hash);
    add_tag(&tag, history->seal_key, buffer_span(&statement), seal.signature);
    struct head own = history_head_after(&before, &record);
    if (span_equal(buffer_span(&tag), seal.tag))
        base64_add(hash, (struct span){(const char *)own.hash, DIGEST_BYTES});
    return true;
}

bool seals_append(struct history *history, int64_t session, struct error *err)
{
    cleanup_buffer struct buffer previous = {0}, statement = {0}, bytes = {0}, signature = {0};
    if (!find_own_latest(history, err) || !vouch_for_latest(history, &previous, err))
        return false;
    struct record record = {.kind = RECORD_SEAL,
                            .session = session,
                            .link = previous.size ? history->own_seal : 0,
                            .name = span_of(seal_key_public(history->seal_key)->id)};
    history_stamp(history, &record);
    seal_add_statement(&statement, history->identity, &record, buffer_span(&previous),
                       history->head.hash);
    if (!seal_key_sign(history->seal_key, buffer_span(&statement), &bytes, err))
        return false;
    base64_add(&signature, buffer_span(&bytes));

    cleanup_buffer struct buffer body = {0};
    buffer_printf(&body, "{\"previous\":\"%s\",\"signature\":\"%s\",\"tag\":\"",
                  buffer_string(&previous), signature.data);
    add_tag(&body, history->seal_key, buffer_span(&statement), buffer_span(&signature));
    buffer_add_string(&body, "\"}");
    record.body = buffer_span(&body);
    return history_append(history, &record, err);
}

bool seals_follow(struct history *history, const struct record *record, struct error *err)
{
    history->has_unsealed = record->kind != RECORD_SEAL;
    if (history->simulated_time)
        return true;
    if (seal_must_follow(record))
        return seals_append(history, record->session, err);
    if (!seal_is_overdue(record, history->own_seal))
        return true;
    return find_own_latest(history, err) && (!seal_is_overdue(record, history->own_seal) ||
                                             seals_append(history, record->session, err));
}
