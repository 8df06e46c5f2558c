/* Sends a collector the events that it has not had. The history is the queue: a cursor moves only
 * once the collector has answered, so whatever stops this, the next run goes on from there. */
#pragma once

#include "broker/audit/export/courier.h"
#include "broker/audit/export/cursor.h"
#include "broker/audit/shelf/shelf.h"

/* What is known of one history. */
struct route {
    struct cursor cursor;
    bool is_broken; /* its last turn failed, which has been reported */
};

struct shipment {
    struct courier courier;
    struct shelf *shelf;
    const struct selection *selection; /* unresolved, or NULL for everything */
    const char *state_root;
    const char *label, *filters; /* for cursor_open */
    int64_t from;                /* the record to start at, or 0 for the cursor's place */
    size_t longest_value;        /* as in a batch */
    bool follows;                /* as sessions write, and through any refusal */

    int64_t accepted;         /* events */
    bool lost_some;           /* which it has reported */
    bool skipped_some;        /* histories that it could not read, and has reported */
    bool is_at_fault;         /* the collector, for the failure of shipment_send */
    size_t batch_size;        /* the most events that the collector takes at once */
    size_t refusals;          /* requests that were set aside, since one was taken */
    VEC(struct route) routes; /* by the shelf's order */
    struct arena arena;
};

/* Sends what each history has by now. If it `follows`, it returns only on a failure. */
bool shipment_send(struct shipment *shipment, struct error *err) MUST_CHECK;
void shipment_close(struct shipment *shipment);
#define cleanup_shipment CLEANUP(shipment_close)
