/* Any number of histories that are read together. Only some are open at a time. */
#pragma once

#include "broker/audit/finder.h"

struct shelved {
    char *path;
    dev_t device;
    ino_t inode;
    struct finder finder; /* through shelf_borrow */
    bool is_open;
    unsigned borrowers;
};

struct shelf {
    /* Absolute paths: of histories, and of folders that have some at most three levels down. */
    struct string_list places;
    const char *state_root; /* to take the history of each workspace there; or NULL */
    bool waits;             /* for histories that do not exist yet, which are otherwise an error */
    bool keeps_unreadable;  /* ones, so that only those who borrow them fail */

    VEC(struct shelved *) histories; /* each file once, whatever its names */
    bool is_several;                 /* it was asked for more than one file, and so names them */
    size_t open;
};

/* Adds the histories that it does not have yet. */
bool shelf_scan(struct shelf *shelf, struct error *err) MUST_CHECK;
void shelf_close(struct shelf *shelf);
#define cleanup_shelf CLEANUP(shelf_close)

/* Keeps a history open until the loan, which starts as NULL, is returned. */
bool shelf_borrow(struct shelf *shelf, size_t index, struct shelved **loan,
                  struct error *err) MUST_CHECK;
void shelf_return(struct shelved **loan);
#define cleanup_loan CLEANUP(shelf_return)

/* Has the next borrower open it afresh. Nobody may have it now. */
void shelf_put_away(struct shelf *shelf, size_t index);
/* Does so if another file has taken its name, and tells whether one has. */
bool shelf_notice_replaced(struct shelf *shelf, size_t index);
