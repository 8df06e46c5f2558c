#include "broker/audit/export/shipment.h"

#include <inttypes.h>
#include <poll.h>
#include <sys/param.h>

#include "broker/audit/export/events.h"
#include "broker/audit/shelf/watch.h"

enum {
    GATHER_MILLISECONDS = 100,   /* so that a busy session's events share requests and syncs */
    MOST_REFUSALS_IN_A_ROW = 16, /* before it stops looking for the event that is to blame */
};

/* One history's turn. */
struct turn {
    struct shipment *shipment;
    struct cursor *cursor;
    const char *path;
    struct event_source source;
    otlp_attributes resource;
    struct otlp_batch batch;
    int64_t doubted; /* the last record of a request that a working collector refused */
    struct arena arena;
};

static void turn_free(struct turn *turn)
{
    event_source_free(&turn->source);
    free(turn->resource.items);
    otlp_batch_free(&turn->batch);
    arena_free(&turn->arena);
}

/* Empties the batch. */
static enum delivery deliver(struct turn *turn, struct otlp_answer *answer, struct arena *arena,
                             struct error *err)
{
    struct errand errand = {0};
    otlp_batch_finish(&turn->batch, &turn->resource, &errand.request);
    enum delivery result = courier_deliver(&turn->shipment->courier, &errand, answer, arena, err);
    buffer_free(&errand.request);
    return result;
}

static bool fail_to_send(struct turn *turn, struct error *err)
{
    turn->shipment->is_at_fault = true;
    error_append(err, ". The next run goes on after record %" PRId64 " of %s",
                 turn->cursor->sent.seq, turn->path);
    return false;
}

struct notice_errand {
    struct errand errand; /* first, so that write_notice finds the rest */
    struct turn *turn;
    struct notice notice;
};

static void write_notice(struct errand *errand)
{
    const struct notice_errand *whole = (struct notice_errand *)errand;
    struct turn *turn = whole->turn;
    buffer_resize(&errand->request, 0);
    events_add_notice(&turn->source, &whole->notice, &turn->batch);
    otlp_batch_finish(&turn->batch, &turn->resource, &errand->request);
}

/* It has none of the agent's text, nor the collector's, so only a faulty collector refuses it. */
static bool notify(struct turn *turn, struct notice notice, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    struct otlp_answer answer;
    struct shipment *shipment = turn->shipment;
    struct notice_errand whole = {{.renew = shipment->follows ? write_notice : NULL}, turn, notice};
    shipment->lost_some |= notice.cause != NULL;
    turn->batch.longest_value = shipment->longest_value;
    write_notice(&whole.errand);
    enum delivery result = courier_deliver(&shipment->courier, &whole.errand, &answer, &arena, err);
    buffer_free(&whole.errand.request);
    return result == DELIVERED || fail_to_send(turn, err);
}

static void remind(const struct turn *turn)
{
    report("%s lacks events from record %" PRId64 " of %s, so pruning stops there. --from %" PRId64
           " sends them again, and --from %" PRId64 " gives them up",
           turn->shipment->label, turn->cursor->owed, turn->path, turn->cursor->owed,
           turn->cursor->sent.seq + 1);
}

/* Goes on without the events up to `reached`, or the agent could end its export with one action. */
static bool set_aside(struct turn *turn, const struct record_mark *reached, struct error *err)
{
    struct cursor *cursor = turn->cursor;
    struct notice gap = {"rejected", cursor->sent.seq + 1, reached->seq,
                         "the collector did not take all events of these records"};
    bool is_first = !cursor->owed;
    cursor->owed = cursor->owed ?: gap.first;
    cursor->sent = *reached;
    if (is_first)
        remind(turn);
    return cursor_save(cursor, err) && notify(turn, gap, err);
}

/* Halves what a request that was too large may hold: its events, or the values of the only one. */
static bool shrink(struct turn *turn, size_t count, size_t bytes)
{
    size_t *longest = &turn->batch.longest_value;
    if (count > 1) {
        turn->shipment->batch_size = count / 2;
        return true;
    }
    *longest = MIN(*longest ?: SIZE_MAX, bytes) / 2;
    return *longest >= SHORTEST_VALUE_LIMIT;
}

/* One request, of the records after the cursor's. */
struct parcel {
    struct record_mark reached;
    size_t count, bytes;
    enum delivery result;
    struct error refusal;
};

/* OTLP forbids repeating a request that was refused. A notice finds out whether the collector takes
 * anything, and waits until it does. If it did all along, halving finds the event to blame. */
static bool consider_refusal(struct turn *turn, const struct parcel *parcel, bool *goes_again,
                             struct error *err)
{
    struct shipment *shipment = turn->shipment;
    int64_t sent = turn->cursor->sent.seq;
    *goes_again = false;
    if (sent >= turn->doubted) {
        struct notice stall = {NULL, sent + 1, parcel->reached.seq,
                               "the collector refused a request with these records"};
        if (!notify(turn, stall, err))
            return false;
        bool was_down = shipment->courier.had_to_wait;
        turn->doubted = was_down ? 0 : parcel->reached.seq;
        *goes_again = was_down || parcel->result == DELIVERY_REFUSED;
        if (!was_down)
            report("%s. It does take other events", parcel->refusal.message);
    }
    if (parcel->count > 1 && shipment->refusals < MOST_REFUSALS_IN_A_ROW)
        *goes_again = shrink(turn, parcel->count, parcel->bytes);
    return true;
}

static bool accept_answer(struct turn *turn, const struct parcel *parcel,
                          const struct otlp_answer *answer, struct error *err)
{
    struct shipment *shipment = turn->shipment;
    const char *name = shipment->courier.destination->name;
    shipment->refusals = 0;
    shipment->accepted += MAX((int64_t)parcel->count - answer->rejected, 0);
    if (turn->batch.longest_value != shipment->longest_value)
        report("record %" PRId64 " of %s is too large for the collector, and was sent cut short",
               parcel->reached.seq, turn->path);
    if (answer->rejected) {
        report("%s rejected %" PRId64 " of the events in records %" PRId64 " to %" PRId64
               " of %s (%s)",
               name, answer->rejected, turn->cursor->sent.seq + 1, parcel->reached.seq, turn->path,
               *answer->message ? answer->message : "it gave no reason");
        return set_aside(turn, &parcel->reached, err);
    }
    if (*answer->message)
        report("%s warns: %s", name, answer->message);
    turn->cursor->sent = parcel->reached;
    return cursor_save(turn->cursor, err);
}

static bool send_batch(struct turn *turn, struct error *err)
{
    struct shipment *shipment = turn->shipment;
    cleanup_arena struct arena arena = {0};
    /* One large event must not leave all later batches small. */
    shipment->batch_size = MIN(shipment->batch_size * 9 / 8 + 1, EVENTS_IN_A_BATCH);
    turn->batch.longest_value = shipment->longest_value;
    for (;;) {
        struct parcel parcel = {turn->cursor->sent};
        struct otlp_answer answer = {.message = ""};
        if (!events_fill(&turn->source, &parcel.reached, shipment->batch_size, &turn->batch, err))
            return false;
        parcel.count = turn->batch.count;
        parcel.bytes = turn->batch.events.size;
        parcel.result = parcel.count ? deliver(turn, &answer, &arena, &parcel.refusal) : DELIVERED;
        if (parcel.result == DELIVERED)
            return accept_answer(turn, &parcel, &answer, err);
        if (parcel.result == DELIVERY_FAILED) {
            *err = parcel.refusal;
            return fail_to_send(turn, err);
        }
        bool goes_again =
            parcel.result == DELIVERY_TOO_LARGE && shrink(turn, parcel.count, parcel.bytes);
        if (!goes_again && !consider_refusal(turn, &parcel, &goes_again, err))
            return false;
        if (!goes_again) {
            report("%s. That was records %" PRId64 " to %" PRId64 " of %s", parcel.refusal.message,
                   turn->cursor->sent.seq + 1, parcel.reached.seq, turn->path);
            shipment->refusals++;
            return set_aside(turn, &parcel.reached, err);
        }
    }
}

static bool announce_gap(struct turn *turn, struct notice gap, struct error *err)
{
    report("%s", gap.message);
    return notify(turn, gap, err);
}

/* Stopping at a surprise would let whoever changed the history also end its export. */
static bool check_cursor(struct turn *turn, struct error *err)
{
    const struct record_mark *pruned = &turn->source.pruned;
    struct cursor *cursor = turn->cursor;
    struct record_mark found = *pruned, sent = cursor->sent;
    if (sent.seq != pruned->seq && !events_mark(turn->source.finder, sent.seq, &found, err))
        return false;
    bool is_gone = !*found.hash && sent.seq < pruned->seq;
    if (*sent.hash && !is_gone && !string_equal(sent.hash, found.hash)) {
        const char *message =
            arena_printf(&turn->arena,
                         "%s no longer has the record %" PRId64 " that was sent: it "
                         "was replaced, restored or changed. All of it is sent again",
                         turn->path, sent.seq);
        if (!announce_gap(turn, (struct notice){"changed", 1, sent.seq, message}, err))
            return false;
        cursor->sent = (struct record_mark){0};
        cursor->owed = turn->doubted = 0;
    } else if (cursor->pruned == pruned->seq) {
        return true;
    } else if (cursor->pruned >= 0 && sent.seq < pruned->seq) {
        struct notice gap = {"pruned", sent.seq + 1, pruned->seq};
        gap.message = arena_printf(&turn->arena,
                                   "records %" PRId64 " to %" PRId64
                                   " of %s were pruned before they were sent",
                                   gap.first, gap.through, turn->path);
        if (!announce_gap(turn, gap, err))
            return false;
    }
    cursor->pruned = pruned->seq;
    return cursor_save(cursor, err);
}

static bool move_cursor(struct turn *turn, struct error *err)
{
    int64_t from = turn->shipment->from;
    turn->shipment->from = 0;
    if (from > turn->source.last + 1)
        return fail(err, "--from is past the end of %s, whose last record is %" PRId64, turn->path,
                    turn->source.last);
    turn->cursor->pruned = -1;
    turn->cursor->owed = 0;
    return events_mark(turn->source.finder, from - 1, &turn->cursor->sent, err);
}

static bool take_turn(struct shipment *shipment, size_t index, struct error *err)
{
    cleanup_loan struct shelved *history = NULL;
    if (!shelf_borrow(shipment->shelf, index, &history, err))
        return shipment->shelf->waits && (err->code == ENOENT || err->code == ENODATA);
    struct finder *finder = &history->finder;
    struct cursor *cursor = &shipment->routes.items[index].cursor;
    bool is_first = !cursor->path;
    if (is_first && !cursor_open(cursor, shipment->state_root, history->path, shipment->label,
                                 shipment->filters, &shipment->arena, err)) {
        cursor_close(cursor);
        return false;
    }
    struct selection selection = shipment->selection ? *shipment->selection : (struct selection){0};
    CLEANUP(turn_free)
    struct turn turn = {shipment,
                        cursor,
                        history->path,
                        {finder, shipment->selection ? &selection : NULL},
                        .batch.encoding = shipment->courier.destination->encoding};
    if (!finder_last(finder, &turn.source.last, err) ||
        !selection_resolve(&selection, &finder->database, &turn.arena, err) ||
        !events_find_origin(&turn.source, err) ||
        !describe_resource(&turn.resource, turn.path, turn.source.identity, &turn.arena, err) ||
        (shipment->from && !move_cursor(&turn, err)))
        return false;
    if (is_first && cursor->owed)
        remind(&turn);
    /* An outage can be long, so the history is looked at afresh for each batch. */
    while (check_cursor(&turn, err)) {
        if (cursor->sent.seq >= turn.source.last)
            return true;
        if (!send_batch(&turn, err) || !events_find_origin(&turn.source, err))
            return false;
    }
    return false;
}

/* One history that cannot be read must not hold up the rest of a fleet's. */
static bool send_history(struct shipment *shipment, size_t index, struct error *err)
{
    while (shipment->routes.count <= index)
        vec_push(&shipment->routes, (struct route){0});
    struct route *route = &shipment->routes.items[index];
    /* A file that has been replaced is still open, so its last records can go first. */
    do {
        bool is_sent = take_turn(shipment, index, err);
        if (!is_sent && (shipment->is_at_fault || !shipment->shelf->is_several))
            return false;
        if (!is_sent && !route->is_broken)
            report("%s. Going on with the other histories", err->message);
        route->is_broken = !is_sent;
        shipment->skipped_some |= !is_sent;
    } while (shelf_notice_replaced(shipment->shelf, index));
    return true;
}

static bool send_all(struct shipment *shipment, struct error *err)
{
    for (size_t i = 0; i < shipment->shelf->histories.count; i++) {
        if (!send_history(shipment, i, err))
            return false;
    }
    return true;
}

bool shipment_send(struct shipment *shipment, struct error *err)
{
    shipment->batch_size = EVENTS_IN_A_BATCH;
    if (!shipment->follows)
        return send_all(shipment, err);
    cleanup_watch struct shelf_watch watch = watch_start(shipment->shelf);
    if (!send_all(shipment, err))
        return false;
    for (;;) {
        poll(NULL, 0, GATHER_MILLISECONDS);
        if (!watch_wait(&watch, -1, false, err))
            return false;
        for (size_t i = 0; i < shipment->shelf->histories.count; i++) {
            if (watch_is_stirring(&watch, i) && !send_history(shipment, i, err))
                return false;
        }
    }
}

void shipment_close(struct shipment *shipment)
{
    VEC_EACH (route, &shipment->routes)
        cursor_close(&route->cursor);
    free(shipment->routes.items);
    poster_close(&shipment->courier.poster);
    arena_free(&shipment->arena);
}
