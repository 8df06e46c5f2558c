/* Finds the actions of a selection in one history. It takes no lock and writes nothing. */
#pragma once

#include "broker/audit/selection.h"
#include "broker/history/database.h"

struct finder {
    struct database database;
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
};

/* `row` has the columns of the view `actions`, and lasts for the visit. */
typedef bool action_visitor(sqlite3_stmt *row, void *context, struct error *err);
bool finder_walk(struct finder *finder, const struct selection *selection, struct page page,
                 action_visitor *visit, void *context, struct error *err) MUST_CHECK;
