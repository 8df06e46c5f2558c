/* Drops a history's oldest records. docs/integrity.md says which, and what is kept. */
#pragma once

#include "broker/audit/prune/plan.h"

/* Plans, on a history that may be read-only. `verified` is a record up to which the chain is known
 * to be good; it fails if that is no longer so. Free the plan even then. */
bool prune_foresee(struct history *history, const struct prune_request *request,
                   const struct head *verified, struct prune_plan *plan, struct arena *arena,
                   struct error *err) MUST_CHECK;
/* Finishes any earlier prune, then plans, records and carries out this one. sweep_settle should
 * follow. */
bool prune_perform(struct history *history, const struct prune_request *request,
                   const struct head *verified, struct prune_plan *plan, struct arena *arena,
                   struct error *err) MUST_CHECK;
