/* Checks that SQLite's trees lead a query to each record that a scan comes to, and to no other.
 * PRAGMA integrity_check would do, but it reads the table twice more, and on one processor.
 *
 * Whatever a tree's keys are, a search for a greater key never ends further to the left. So if the
 * first and last rows of a page are found, all between are; and a tree that has as many entries as
 * were found in it is in order. */
#pragma once

#include "broker/audit/verify/finding.h"
#include "broker/history/history.h"

/* How many entries the table of records and each of its indexes have. */
struct census {
    int64_t entries[3];
};

/* Set the first two, and leave the rest zero. */
struct reach {
    struct database *database;
    struct finding *finding;
    struct census census;
    int64_t previous;
    sqlite3_blob *blob;
};

/* For each row, while the scan is on it. The connection must not map the file into memory. */
bool reach_check(struct reach *reach, const struct record *record, struct error *err) MUST_CHECK;
/* After each scan. */
bool reach_finish(struct reach *reach, struct error *err) MUST_CHECK;
/* At the end, whatever has failed. */
void reach_close(struct reach *reach);

/* Counts what the trees have, and has SQLite check the other tables. */
bool reach_count(struct database *database, struct census *census, struct finding *finding,
                 struct error *err) MUST_CHECK;
void census_add(struct census *sum, const struct census *more);
/* `found` is the sum of all scans, which came to each record once. */
void census_compare(const struct census *counted, const struct census *found,
                    struct finding *finding);
