/* Finds the actions of a selection in one history. It takes no lock and writes nothing, and holds
 * no read transaction during a visit, which may therefore wait. */
#pragma once

#include "broker/audit/selection.h"
#include "broker/history/database.h"

struct finder {
    struct database database;
    VEC(char *) queries; /* the texts of those that are kept prepared */
    size_t evictions;
};

/* Call finder_close even if this fails. The actions of killed sessions are shown as unknown. */
bool finder_open(struct finder *finder, const char *path, struct error *err) MUST_CHECK;
void finder_close(struct finder *finder);
#define cleanup_finder CLEANUP(finder_close)

/* A stretch of ids. */
struct page {
    int64_t after;
    int64_t before; /* or 0 for no end */
    int64_t most;   /* actions, or 0 for all */
    bool newest_first;
    int64_t parent; /* only that command's children, unless it is 0 */
};

/* `row` has the columns of the view `actions`, and lasts for the visit. */
typedef bool action_visitor(sqlite3_stmt *row, void *context, struct error *err);
bool finder_walk(struct finder *finder, const struct selection *selection, struct page page,
                 action_visitor *visit, void *context, struct error *err) MUST_CHECK;

/* The latest record. Take it before a first walk, as the cursor to follow on from. */
bool finder_last(struct finder *finder, int64_t *seq, struct error *err) MUST_CHECK;

struct change {
    enum {
        CHANGE_NEW,   /* it may have ended too. A held request's verdict is new, with `held_as` */
        CHANGE_ENDED, /* an action from before the cursor has an outcome */
        CHANGE_GONE,  /* a held request has its verdict. This has no row, and ignores the filters */
    } kind;
    int64_t id;     /* of the action */
    int64_t record; /* that changed it */
};

/* Visits what the records after `*cursor` changed, in their order, and moves it past them: to the
 * end, or over `most` records unless that is 0. A row is as it now stands, so one that is new may
 * have an outcome that the next call reports again. It also notices sessions that were killed. */
typedef bool change_visitor(struct change change, sqlite3_stmt *row, void *context,
                            struct error *err);
bool finder_changes(struct finder *finder, const struct selection *selection, int64_t *cursor,
                    int64_t most, change_visitor *visit, void *context,
                    struct error *err) MUST_CHECK;
