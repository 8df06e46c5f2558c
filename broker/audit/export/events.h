/* A history's records as OTLP events. An event is the same whenever it is read, so that a store can
 * drop one that comes twice. docs/reference/export.md lists them. */
#pragma once

#include "broker/audit/export/cursor.h"
#include "broker/audit/export/otlp.h"
#include "broker/audit/export/shortlist.h"
#include "broker/history/seal/seals.h"

enum {
    EVENTS_IN_A_BATCH = 512
};

struct event_source {
    struct finder *finder;
    const struct selection *selection;  /* resolved; or NULL for all events, of actions or not */
    int64_t last;                       /* the record to stop after */
    char identity[IDENTITY_DIGITS + 1]; /* of the history */
    struct record_mark pruned;          /* the last record that may have been dropped, or zeroes */
    struct shortlist shortlist;         /* its own, for the selection */
};

void event_source_free(struct event_source *source);
#define cleanup_event_source CLEANUP(event_source_free)

/* Adds the events after `*mark`, and moves it past them, until the batch has `most` or about a
 * megabyte. It leaves no read transaction open. */
bool events_fill(struct event_source *source, struct record_mark *mark, size_t most,
                 struct otlp_batch *batch, struct error *err) MUST_CHECK;

/* Sets the source's `identity` and `pruned`. */
bool events_find_origin(struct event_source *source, struct error *err) MUST_CHECK;

/* Of the record `seq`, with an empty hash if there is none. */
bool events_mark(struct finder *finder, int64_t seq, struct record_mark *mark,
                 struct error *err) MUST_CHECK;

/* An event about the export itself, and the records from `first` to `through`. */
struct notice {
    const char *cause; /* why they may be missing from the store; NULL if they are only late */
    int64_t first, through;
    const char *message;
};

void events_add_notice(const struct event_source *source, const struct notice *notice,
                       struct otlp_batch *batch);
