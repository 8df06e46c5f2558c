/* Which records up to the cut must stay: those that later ones refer to or yet may, and whatever
 * makes each of them whole in the views. */
#pragma once

#include "broker/history/prompts.h"
#include "broker/history/reading/marks.h"
#include "broker/history/remnant.h"

/* Set `history`, `cut` and `now`, which is on its clock. */
struct sparing {
    struct history *history;
    int64_t cut;
    int64_t now;
    struct marks marked;
    record_ids spared; /* the same */
};

/* A record_visitor, for each record after the cut. */
bool spare_for_record(const struct record *record, void *sparing, struct error *err);
/* After that: adds the rest, and lists them all. */
bool spare_conclude(struct sparing *sparing, kept_records *kept, struct error *err) MUST_CHECK;
void sparing_free(struct sparing *sparing);
