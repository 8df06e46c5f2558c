/* What keeps a prune from cutting as late as it was asked to. */
#pragma once

#include "broker/audit/prune/plan.h"

/* Fills the plan's `claims` and `policies`. `now` is on the history's clock. */
bool claims_gather(struct prune_plan *plan, struct history *history,
                   const struct prune_request *request, int64_t now, struct arena *arena,
                   struct error *err) MUST_CHECK;
/* Whether the record brings a policy into force that the plan has not considered. */
bool claims_miss(const struct prune_plan *plan, const struct record *record);
