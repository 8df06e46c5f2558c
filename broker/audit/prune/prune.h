/* Drops a history's oldest records. docs/reference/integrity.md says which, and what is kept. */
#pragma once

#include "broker/audit/prune/plan.h"

enum {
    PRUNE_UNVERIFIED = -1 /* an error's code */
};

/* Verifies the history, and prunes it unless the request is dry. Free the plan even if it fails. */
bool prune_file(const char *path, const struct prune_request *request, struct prune_plan *plan,
                struct arena *arena, struct error *err) MUST_CHECK;
/* The same for one that is open and has been verified up to `verified`. It first finishes any
 * earlier prune. */
bool prune_perform(struct history *history, const struct prune_request *request,
                   const struct head *verified, struct prune_plan *plan, struct arena *arena,
                   struct error *err) MUST_CHECK;
