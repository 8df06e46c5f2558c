/* Reads only the entries that some formulas look back for. The others are passed over without being
 * decoded or checked against their hashes. */
#pragma once

#include "broker/history/reading/snapshot.h"
#include "policy-lang/explain/reliance.h"

/* Visits at least those that are before the record `until`, and within a lookback's horizon of it.
 */
bool snapshot_sift(struct snapshot *snapshot, const struct record *until, struct lookbacks wanted,
                   entry_visitor *visit, void *context, struct error *err) MUST_CHECK;
/* Only what deciding `until` needs, which is less if a lookback's `near_horizon` is shorter. */
bool snapshot_sift_near(struct snapshot *snapshot, const struct record *until,
                        struct lookbacks wanted, entry_visitor *visit, void *context,
                        struct error *err) MUST_CHECK;
