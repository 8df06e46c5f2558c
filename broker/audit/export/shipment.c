#include "broker/audit/export/shipment.h"

#include <inttypes.h>
#include <poll.h>
#include <sys/param.h>

#include "broker/audit/export/events.h"
#include "broker/audit/shelf/watch.h"

enum {
    GATHER_MILLISECONDS = 100 /* so that a busy session's events share requests and syncs */
};

/* One history's turn. */
struct turn {
    struct shipment *shipment;
    struct cursor *cursor;
    const char *path;
    struct event_source source;
    otlp_attributes resource;
    struct otlp_batch batch;
    struct arena arena;
};

static void turn_free(struct turn *turn)
{
    free(turn->resource.items);
    otlp_batch_free(&turn->batch);
    arena_free(&turn->arena);
}

/* Empties the batch, whose events are of the records after the cursor's, up to `through`. */
static enum delivery deliver(struct turn *turn, int64_t through, struct error *err)
{
    struct shipment *shipment = turn->shipment;
    cleanup_arena struct arena arena = {0};
    cleanup_buffer struct buffer request = {0};
    int64_t count = (int64_t)turn->batch.count;
    otlp_batch_finish(&turn->batch, &turn->resource, &request);
    struct otlp_answer answer;
    enum delivery result =
        courier_deliver(&shipment->courier, buffer_span(&request), &answer, &arena, err);
    shipment->is_at_fault = result != DELIVERED;
    if (result != DELIVERED)
        return result;
    const char *name = shipment->courier.destination->name;
    if (answer.rejected)
        report("%s rejected %" PRId64 " of the events in records %" PRId64 " to %" PRId64
               " of %s (%s). --from %" PRId64 " sends them again",
               name, answer.rejected, turn->cursor->sent.seq + 1, through, turn->path,
               *answer.message ? answer.message : "it gave no reason", turn->cursor->sent.seq + 1);
    else if (*answer.message)
        report("%s warns: %s", name, answer.message);
    shipment->lost_some |= answer.rejected > 0;
    shipment->accepted += MAX(count - answer.rejected, 0);
    return DELIVERED;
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

static bool send_batch(struct turn *turn, struct error *err)
{
    struct shipment *shipment = turn->shipment;
    struct cursor *cursor = turn->cursor;
    struct record_mark reached;
    turn->batch.longest_value = shipment->longest_value;
    for (size_t most = shipment->batch_size;; most = MIN(most, shipment->batch_size)) {
        reached = cursor->sent;
        if (!events_fill(&turn->source, &reached, most, &turn->batch, err))
            return false;
        size_t count = turn->batch.count, bytes = turn->batch.events.size;
        enum delivery result = count ? deliver(turn, reached.seq, err) : DELIVERED;
        if (result == DELIVERED)
            break;
        if (result == DELIVERY_TOO_LARGE && shrink(turn, count, bytes))
            continue;
        error_append(err, ". The next run goes on after record %" PRId64 " of %s", cursor->sent.seq,
                     turn->path);
        if (result != DELIVERY_FAILED)
            error_append(err, "; --from %" PRId64 " would skip what was refused", reached.seq + 1);
        return false;
    }
    if (turn->batch.longest_value != shipment->longest_value)
        report("record %" PRId64 " of %s is too large for the collector, and was sent cut short",
               reached.seq, turn->path);
    /* One large event must not leave all later batches small. */
    shipment->batch_size = MIN(shipment->batch_size * 9 / 8 + 1, EVENTS_IN_A_BATCH);
    cursor->sent = reached;
    return cursor_save(cursor, err);
}

static bool announce_gap(struct turn *turn, const char *cause, const char *message,
                         struct error *err)
{
    report("%s", message);
    turn->shipment->lost_some = true;
    events_add_gap(&turn->batch, &turn->cursor->sent, cause, message);
    return deliver(turn, turn->cursor->sent.seq + 1, err) == DELIVERED;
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
        if (!announce_gap(turn, "changed",
                          arena_printf(&turn->arena,
                                       "%s no longer has the record %" PRId64 " that was sent: it "
                                       "was replaced, restored or changed. All of it is sent again",
                                       turn->path, sent.seq),
                          err))
            return false;
        cursor->sent = (struct record_mark){0};
    } else if (cursor->pruned == pruned->seq) {
        return true;
    } else if (cursor->pruned >= 0 && sent.seq < pruned->seq &&
               !announce_gap(turn, "pruned",
                             arena_printf(&turn->arena,
                                          "records %" PRId64 " to %" PRId64
                                          " of %s were pruned before they were sent",
                                          sent.seq + 1, pruned->seq, turn->path),
                             err)) {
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
    return events_mark(turn->source.finder, from - 1, &turn->cursor->sent, err);
}

static bool take_turn(struct shipment *shipment, size_t index, struct error *err)
{
    cleanup_loan struct shelved *history = NULL;
    if (!shelf_borrow(shipment->shelf, index, &history, err))
        return shipment->shelf->waits && (err->code == ENOENT || err->code == ENODATA);
    struct finder *finder = &history->finder;
    struct cursor *cursor = &shipment->cursors.items[index];
    if (!cursor->path && !cursor_open(cursor, shipment->state_root, history->path, shipment->label,
                                      shipment->filters, &shipment->arena, err))
        return false;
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
    /* An outage can be long, so the history is looked at afresh for each batch. */
    while (check_cursor(&turn, err)) {
        if (cursor->sent.seq >= turn.source.last)
            return true;
        if (!send_batch(&turn, err) || !events_find_origin(&turn.source, err))
            return false;
    }
    return false;
}

static bool send_history(struct shipment *shipment, size_t index, struct error *err)
{
    while (shipment->cursors.count <= index)
        vec_push(&shipment->cursors, (struct cursor){0});
    /* A file that has been replaced is still open, so its last records can go first. */
    do {
        if (!take_turn(shipment, index, err))
            return false;
    } while (shelf_notice_replaced(shipment->shelf, index));
    return true;
}

bool shipment_send(struct shipment *shipment, struct error *err)
{
    shipment->batch_size = EVENTS_IN_A_BATCH;
    for (size_t i = 0; i < shipment->shelf->histories.count; i++) {
        if (!send_history(shipment, i, err))
            return false;
    }
    return true;
}

bool shipment_follow(struct shipment *shipment, struct error *err)
{
    cleanup_watch struct shelf_watch watch = watch_start(shipment->shelf);
    if (!shipment_send(shipment, err))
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
    VEC_EACH (cursor, &shipment->cursors)
        cursor_close(cursor);
    free(shipment->cursors.items);
    poster_close(&shipment->courier.poster);
    arena_free(&shipment->arena);
}
