/* Deletes what a recorded prune lets go, in transactions that are too short to hold up a decision.
 * The history verifies after each. */
#pragma once

#include "broker/history/remnant.h"

/* Outside a transaction: goes on from wherever the latest prune has come to. */
bool sweep_records(struct history *history, struct error *err) MUST_CHECK;
/* The same for the checkpoints, which hold copies of what the records said. */
bool sweep_checkpoints(struct history *history, struct error *err) MUST_CHECK;
/* Moves all that into the file, and empties its -wal file. False if a reader is in the way. */
bool sweep_settle(struct history *history);
