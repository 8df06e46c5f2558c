/* The shapes in which `weir log` prints what is left to read of a merge. */
#pragma once

#include "broker/cli/log/listing/merge.h"
#include "broker/cli/log/listing/printer.h"

/* Each action under the command that made it, which is shown even if it is not selected. */
bool listing_tree(struct merge *merge, struct printer *printer, struct error *err) MUST_CHECK;
/* Goes on with each new action, and with the end of each that it showed as running. It returns only
 * on an error. */
bool listing_follow(struct merge *merge, struct printer *printer, struct error *err) MUST_CHECK;
