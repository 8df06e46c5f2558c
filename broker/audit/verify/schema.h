/* Checks what lies between the records and a query: views, triggers, indexes and SQLite's pages. */
#pragma once

#include "broker/audit/verify/finding.h"
#include "broker/history/database.h"

/* Compares the definitions with a new history's. Unless `*has_tables`, nothing more can be read. */
bool schema_check(struct database *database, bool *has_tables, struct finding *finding,
                  struct error *err) MUST_CHECK;
/* Has SQLite check each page, and that each index has exactly the rows that it should. */
bool schema_check_pages(struct database *database, struct finding *finding,
                        struct error *err) MUST_CHECK;
