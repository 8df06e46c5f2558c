/* What `weir log prune` has dropped, as the latest record that it left tells. The records after
 * `through` are all there. Of the others, only those that later ones refer to can be relied on. */
#pragma once

#include "broker/history/history.h"

#define PRUNED_NAME "prune"

/* All zeroes if nothing has been pruned. */
struct pruned {
    int64_t seq; /* of that record */
    int64_t clock;
    struct head through;
    /* The latest request or outcome up to there, or zeroes. */
    int64_t event_seq, event_clock;
    struct value actions; /* a record: how many of each action there were up to there */
};

/* `arena` may be NULL, and `actions` is then left absent. */
bool pruned_read(struct history *history, struct pruned *pruned, struct arena *arena,
                 struct error *err) MUST_CHECK;
bool pruned_read_from(struct database *database, struct pruned *pruned, struct arena *arena,
                      struct error *err) MUST_CHECK;
/* The same from a RECORD_PRUNED. False if it is malformed. */
bool pruned_parse(const struct record *record, struct pruned *pruned,
                  struct arena *arena) MUST_CHECK;
/* The body of such a record. */
struct value pruned_describe(const struct pruned *pruned, const char *user, struct arena *arena);

/* Whether an event of that action, or with NULL of any, may have been dropped from a window that
 * reaches back from `clock`. */
bool pruned_reaches(const struct pruned *pruned, const char *action, int64_t clock,
                    int64_t horizon);

/* Tells on stderr, for a command that reads the whole history, if some of it is gone. */
void pruned_remark(struct history *history);

/* For a record that is not there: says whether it was pruned, or the history is damaged. In the
 * first case, `err->code` is ESTALE. Returns false. */
bool pruned_fail_missing(struct history *history, int64_t seq, struct error *err);
