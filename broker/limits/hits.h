/* What follows when a session meets one of its limits: a record, a message, and perhaps its end. */
#pragma once

#include "common/buffer.h"
#include "common/messages/ceilings.h"

struct loop;

enum {
    EXIT_OUT_OF_TIME = 124 /* as timeout(1) gives */
};

/* Set `ceilings`. */
struct hits {
    struct ceilings ceilings;
    struct hit_tally {
        int64_t paid_until; /* steady milliseconds. Each record moves it on */
        int64_t unrecorded;
    } tallies[CEILING_COUNT];
    bool is_ending;
    enum ceiling ended_by;
    struct error ending; /* the message for that */
};

void hits_start(struct loop *loop);

/* `what` says what happened, as in "cc1plus was killed". `action` is the command that met the
 * limit, or 0. Hits that come in a flood are counted, and share a record. */
void hits_note(struct loop *loop, enum ceiling ceiling, int64_t action, const char *what);
/* The same, and ends the session. Only the first call counts. */
void hits_end_session(struct loop *loop, enum ceiling ceiling, const char *what);
/* Takes a MESSAGE_CEILING_HIT, and returns false if it is malformed. */
bool hits_on_shim(struct loop *loop, struct reader *payload);

/* Once the loop has run: records those that were only counted, and returns the session's status. */
int hits_finish(struct loop *loop);
