/* A review's overlay is volatile: nothing in it waits for the disk. So a mark that names the boot
 * stands in the review from before its first write until its files have been synced. One that is
 * left from another boot means that they may have lost their contents. */
#pragma once

#include "broker/review/review.h"

#define CRASH_CONSENT "after-crash" /* for `apply --allow` */
#define CRASH_WARNING                                                                        \
    "the machine went down before this review's files had reached the disk, so some may be " \
    "empty or cut short"

/* Before a session writes. An earlier boot's mark stays, unless the review is blank. */
bool durability_mark(const struct review *review, struct error *err) MUST_CHECK;
/* For a fork, whose files are in as much doubt as its origin's. */
bool durability_inherit(const struct review *copy, const struct review *origin,
                        struct error *err) MUST_CHECK;
/* Once no session writes: syncs the files and takes this boot's mark away. */
void durability_settle(const struct review *review);
bool durability_is_in_doubt(const struct review *review);

/* Syncs a folder in which nothing is changing, with all that it holds. */
bool durability_sync(const char *folder, struct error *err) MUST_CHECK;
