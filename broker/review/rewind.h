/* Restoring a snapshot while a session has the review mounted. Overlayfs would not notice a change
 * to its upper folder, so every step goes through the mount. */
#pragma once

#include "broker/review/snapshots.h"
#include "broker/review/tenancy.h"

/* `review` is the tenancy's own, open. What the sandbox's guards protect is left as it is. */
bool rewind_to(struct tenancy *tenancy, const struct review *review,
               const struct snapshot *snapshot, struct error *err) MUST_CHECK;

/* A mount cannot let a real file show through again, so a rewind leaves copies of those. Once the
 * review is unmounted, this drops them. */
void rewind_drop_copies(const struct review *review);
