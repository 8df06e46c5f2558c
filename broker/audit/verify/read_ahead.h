/* SQLite reads a page at a time, and in a scan those calls cost more than the copying. This has it
 * read many at once. Mapping the file would do as much, but only for its first 2 GB, and would turn
 * a bad sector into a crash. */
#pragma once

#include "broker/history/database.h"

/* Only within one read transaction, in which no page that is read from the file can change. */
struct read_ahead *read_ahead_start(struct database *database);
void read_ahead_stop(struct read_ahead **ahead);
#define cleanup_read_ahead CLEANUP(read_ahead_stop) __attribute__((unused))
