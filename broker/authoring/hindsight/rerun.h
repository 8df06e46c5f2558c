/* Decides a history's requests again under another policy. */
#pragma once

#include <jansson.h>

#include "broker/history/reading/snapshot.h"

/* Borrows one of the objects that docs/reference/why.md describes. */
typedef void row_printer(json_t *row);

/* How many verdicts would change. */
struct changes {
    size_t newly_refused;
    size_t newly_allowed;
};

/* Prints the verdicts worth a row as it comes to them, then the gaps, then a summary. */
bool rerun_history(struct snapshot *snapshot, const struct policy *policy, row_printer *print,
                   struct changes *changes, struct error *err) MUST_CHECK;
