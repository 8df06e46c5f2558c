/* Makes changes in the real workspace. Each file changes at once or not at all, and the review
 * keeps its own until the disk has them, so after an interruption the rest is simply still to do.
 */
#pragma once

#include "broker/review/changes/changes.h"

/* Does all that is not left, and sets `is_applied`. What either side changes under its hands gets a
 * `conflict` instead. A failure stops it. */
bool write_back(struct changes *changes, struct error *err) MUST_CHECK;
