/* One connection for SQL over a whole shelf. With several histories, each view is a virtual table
 * that goes through them in turn, and has the further column `history`. ATTACH takes only ten. */
#pragma once

#include "broker/audit/shelf/shelf.h"

struct shelf_union {
    struct database *database;
    string_vec views; /* the names of the documented ones */

    struct shelf *shelf;
    struct shelved *first; /* on loan, to tell the views' columns */
    struct database own;
    struct arena arena;
    struct error fault; /* of a history that was being read */
    int64_t salt;       /* so that the agent cannot make two rows pass for one */
};

/* `all` starts as zeroes, and must be closed before the shelf. */
bool union_open(struct shelf_union *all, struct shelf *shelf, struct error *err) MUST_CHECK;
void union_close(struct shelf_union *all);
#define cleanup_union CLEANUP(union_close)

/* After a query has failed: if a history was the cause, has `err` name that. Returns false. */
bool union_fail(const struct shelf_union *all, struct error *err);
