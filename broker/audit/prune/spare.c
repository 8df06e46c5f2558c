#include "broker/audit/prune/spare.h"

#include "broker/approval/standing.h"
#include "broker/history/encoding.h"
#include "common/order.h"

#define MARKERS "SELECT seq FROM record INDEXED BY record_marker WHERE kind <= 4 AND "

static void spare(struct sparing *sparing, int64_t seq)
{
    if (seq < 1 || seq > sparing->cut || marks_have(&sparing->marked, seq))
        return;
    marks_add(&sparing->marked, seq);
    vec_push(&sparing->spared, seq);
}

/* Spares what `sql` selects. It may name the cut as ?1, and as ?2 and ?3 the seq and name of
 * `about`, unless that is NULL. */
static bool spare_all(struct sparing *sparing, const char *sql, const struct record *about,
                      struct error *err)
{
    cleanup_query struct query query = query_start(&sparing->history->database, sql);
    int parameters = sqlite3_bind_parameter_count(query.statement);
    query_bind_int(&query, sparing->cut);
    if (about && parameters > 1)
        query_bind_int(&query, about->seq);
    if (about && parameters > 2)
        query_bind_text(&query, about->name);
    while (query_row(&query))
        spare(sparing, query_int(&query, 0));
    return query_done(&query, err);
}

static bool is_request(enum record_kind kind)
{
    return kind == RECORD_HELD || kind == RECORD_ALLOWED || kind == RECORD_DENIED;
}

/* In other kinds, `link` is no record, or one that they can do without. */
static bool leans_on_link(enum record_kind kind)
{
    return kind >= RECORD_ALLOWED ||
           (kind >= RECORD_LIMIT && kind <= RECORD_HELD && kind != RECORD_PROMPT);
}

bool spare_for_record(const struct record *record, void *sparing, struct error *err)
{
    static const char *const references[] = {"held", "prompt", "round_of"};
    (void)err;
    if (record->kind != RECORD_SEAL)
        spare(sparing, record->session);
    if (leans_on_link(record->kind))
        spare(sparing, record->link);
    if (!is_request(record->kind))
        return true;
    cleanup_arena struct arena arena = {0};
    struct value note = decode_value(record->note, &arena);
    for (size_t i = 0; i < COUNT_OF(references); i++) {
        struct value id = value_field(note, span_of(references[i]));
        if (id.type == VALUE_LONG)
            spare(sparing, id.number);
    }
    return true;
}

/* Selects the later records without which the views would tell of one wrongly, or is NULL. */
static const char *sequels_of(enum record_kind kind)
{
    switch (kind) {
    case RECORD_SESSION_START: /* its reloads, its end, its name and its command */
        return MARKERS "kind IN (0, 2, 4) AND name = ?3 UNION ALL SELECT (" MARKERS "kind = -10 AND"
                       " name = (SELECT json_extract(body, '$.name') FROM record WHERE seq = ?2)"
                       " AND seq > ?2 AND session = ?2) UNION ALL SELECT (SELECT seq FROM record"
                       " WHERE seq > ?2 AND seq <= ?1 AND session = ?2 AND +name = 'shell:exec'"
                       " LIMIT 1)";
    case RECORD_PROMPT:
        return MARKERS "kind IN (-4, -6) AND name = ?2 || '' UNION ALL " MARKERS
                       "kind = -5 AND link = ?2 UNION ALL SELECT ?2 + 1";
    case RECORD_HELD:
        return MARKERS "kind = -2 AND name = ?2 || ''";
    case RECORD_RELEASED:
        return "SELECT ?2 + 1";
    case RECORD_ALLOWED:
        return "SELECT seq FROM record WHERE kind >= 7 AND seq - link > 1 AND link = ?2 UNION ALL"
               " SELECT seq FROM record WHERE seq = ?2 + 1 AND +kind >= 7 AND +link = ?2";
    default:
        return NULL;
    }
}

/* A later prompt for the same request stays too, since it takes precedence. */
static bool spare_standing_prompts(struct sparing *sparing, struct error *err)
{
    cleanup_query struct query query =
        query_start(&sparing->history->database, MARKERS "kind = -3 AND seq <= ?");
    query_bind_int(&query, sparing->cut);
    while (query_row(&query)) {
        cleanup_arena struct arena arena = {0};
        struct prompt prompt;
        if (!prompt_read(sparing->history, query_int(&query, 0), &prompt, &arena, err) ||
            (prompt_may_stand(&prompt, sparing->now) &&
             !spare_all(sparing, MARKERS "kind = -3 AND name = ?3 AND seq >= ?2",
                        &(struct record){prompt.id, .name = span_of(prompt.key)}, err)))
            return false;
    }
    return query_done(&query, err);
}

bool spare_conclude(struct sparing *sparing, kept_records *kept, struct error *err)
{
    /* Each of these is recorded once, so a session may be taking it up at this moment. */
    const char *shared = MARKERS "kind IN (-12, -11, 1, 2) AND session = 0 AND seq <= ?1";
    /* The next session will record the end of those that were killed, and of their actions. */
    const char *unfinished =
        "SELECT seq FROM open_session UNION ALL SELECT id FROM actions WHERE id <= ?1 AND"
        " id > (SELECT min(seq) FROM open_session) AND state IN ('running', 'held')";
    if (!spare_all(sparing, shared, NULL, err) || !spare_all(sparing, unfinished, NULL, err) ||
        !spare_standing_prompts(sparing, err))
        return false;

    record_ids *spared = &sparing->spared;
    for (size_t i = 0; i < spared->count; i++) {
        cleanup_arena struct arena arena = {0};
        struct record record;
        if (!history_get(sparing->history, spared->items[i], &record, &arena, err) ||
            !spare_for_record(&record, sparing, err) ||
            (sequels_of(record.kind) && !spare_all(sparing, sequels_of(record.kind), &record, err)))
            return false;
    }
    if (spared->count)
        qsort(spared->items, spared->count, sizeof *spared->items, order_ids_at);
    VEC_EACH (seq, spared) {
        struct kept_record record;
        if (!remnant_take(sparing->history, *seq, &record, err))
            return false;
        vec_push(kept, record);
    }
    return true;
}

void sparing_free(struct sparing *sparing)
{
    marks_free(&sparing->marked);
    free(sparing->spared.items);
}
