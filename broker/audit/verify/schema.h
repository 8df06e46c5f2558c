/* Checks the definitions that lie between the records and a query. */
#pragma once

#include "broker/audit/verify/finding.h"
#include "broker/history/database.h"

/* Compares the definitions with a new history's. Unless `*has_tables`, nothing more can be read. */
bool schema_check(struct database *database, bool *has_tables, struct finding *finding,
                  struct error *err) MUST_CHECK;
