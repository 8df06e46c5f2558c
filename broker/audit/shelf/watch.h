/* Sleeps until a shelf's histories may have changed, and adds those that appear. */
#pragma once

#include "broker/audit/shelf/shelf.h"

struct watched {
    int64_t version[6]; /* of its file and its write-ahead log */
    int looks;          /* that it is still owed */
    bool has_watch;
};

struct shelf_watch {
    struct shelf *shelf;
    int inotify;                   /* or -1 if none was left, so that it polls */
    VEC(struct watched) histories; /* in the shelf's order */
    int64_t scanned;               /* when, in milliseconds */
};

struct shelf_watch watch_start(struct shelf *shelf);
void watch_stop(struct shelf_watch *watch);
#define cleanup_watch CLEANUP(watch_stop)

/* It also returns if `output` is hung up, and within half a second if the caller `is_polling`. */
bool watch_wait(struct shelf_watch *watch, int output, bool is_polling,
                struct error *err) MUST_CHECK;
/* Whether that history is worth a look now. */
bool watch_is_stirring(const struct shelf_watch *watch, size_t history);
