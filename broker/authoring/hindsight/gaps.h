/* Where a history lacks what another policy than its own needs, and which verdicts rest on that. */
#pragma once

#include <jansson.h>

#include "broker/session/decision/ruling.h"

#define PRUNED_GAP "pruned"

/* Returns NULL if the history can't be read. */
struct gaps *gaps_new(struct snapshot *snapshot, const struct pasts *pasts, struct error *err);
void gaps_free(struct gaps *gaps);

/* Straight after a ruling on the request: a new array of the names of the gaps that could turn it.
 * `worth_showing` tells whether that is so of the verdict itself, and not of all like it. */
json_t *gaps_behind(struct gaps *gaps, const struct past_event *request,
                    const struct action *action, bool *worth_showing);

/* Each notes what an event lacks. `allowed` is the new verdict. */
void gaps_note_request(struct gaps *gaps, const struct past_event *request, bool allowed);
/* `disturbed` if a verdict on something that the action did has changed. */
void gaps_note_outcome(struct gaps *gaps, const struct past_event *outcome, bool disturbed);

/* A new array, with an object for each kind of gap that some rule met. */
json_t *gaps_report(const struct gaps *gaps);
