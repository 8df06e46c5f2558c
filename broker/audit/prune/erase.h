/* Deletes records so that none of their text stays in the file. */
#pragma once

#include "broker/history/remnant.h"

/* Under the lock, with SQLite's secure_delete on: those after `after` up to `through`, but for the
 * ones that are kept. */
bool erase_records(struct database *database, const kept_records *kept, int64_t after,
                   int64_t through, struct error *err) MUST_CHECK;
