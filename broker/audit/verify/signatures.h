/* Checks the seals. One signature vouches for all the seals that it leads back to (seals.h), so an
 * intact history needs one check for each key. */
#pragma once

#include "broker/audit/verify/evidence.h"
#include "broker/audit/verify/verify.h"

/* For the seals after `result->origin` up to the record `through`, whose hashes must have been
 * checked. It sets the signers and `sealed_through`, and adds to the finding. */
bool signatures_check(struct history *history, const struct keyring *ring, int64_t through,
                      struct verification *result, struct arena *arena,
                      struct error *err) MUST_CHECK;
