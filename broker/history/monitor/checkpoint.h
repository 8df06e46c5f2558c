/* One temporal formula's state in a history's file: a row of `checkpoint`, and the tree of pieces
 * that it names. Each name holds a checksum, so whatever is read belongs to that row. */
#pragma once

#include "broker/history/history.h"
#include "policy-lang/policy.h"

enum {
    CHECKPOINT_DIGITS = 32
};

typedef VEC(int64_t) piece_ids;

/* What the checkpoints of one monitor share. */
struct checkpoint_set {
    struct history *history;
    struct monitor *monitor;
    bool counterfactual;
    bool missed;      /* a piece could not be read, so the monitor is wrong */
    bool outdated;    /* another process has saved one */
    size_t retired;   /* pieces that have changed since they were saved */
    int64_t resident; /* stored pieces that have come into memory since it last shed them */
};

struct checkpoint {
    struct piece_store store; /* first, so that its functions can find the rest */
    struct checkpoint_set *set;
    size_t formula;
    char name[CHECKPOINT_DIGITS + 2];
    char hash[CHECKPOINT_DIGITS + 1]; /* of the row that this process last read or wrote */
    int64_t seq;                      /* the record that the state was then up to, or 0 */
    piece_ids retired;
    struct checkpoint_writer *writer; /* while it is being saved */
};

/* For saving any number of checkpoints, within a transaction. */
struct checkpoint_writer {
    struct history *history;
    bool yields; /* it may commit now and then, to let other sessions have the lock */
    struct error *err;
    bool failed; /* so the monitor names pieces that do not exist, and must not be saved again */
    size_t changes;
    piece_ids written;
};

/* Restores a formula of a new monitor, unless its checkpoint is missing, bad or after the record
 * `last`. The checkpoint and the set must stay where they are. */
bool checkpoint_open(struct checkpoint *checkpoint, struct checkpoint_set *set, size_t formula,
                     int64_t last, struct error *err) MUST_CHECK;
/* Outside a transaction. Deletes the row if it still names a piece that could not be read. */
void checkpoint_close(struct checkpoint *checkpoint);

/* As of the history's head. It leaves alone a row that another process has written since. */
void checkpoint_save(struct checkpoint *checkpoint, struct checkpoint_writer *writer);
/* Also deletes some of what has expired. Returns whether all went well. */
bool checkpoint_writer_finish(struct checkpoint_writer *writer) MUST_CHECK;
