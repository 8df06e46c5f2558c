/* Keeps a policy's monitor in step with a history, of which it is only a cache. */
#pragma once

#include "broker/history/events.h"
#include "broker/history/monitor/checkpoint.h"

struct replay {
    struct history *history;
    const struct policy *policy;
    bool counterfactual;     /* as counterfactual.h describes */
    struct monitor *monitor; /* NULL when it has to be rebuilt */
    int64_t started_at;      /* the record that the oldest checkpoint or window began after */

    int64_t saved_at; /* the same, or where this session last saved them */
    bool unsavable;   /* saving has failed part of the way through */
    struct checkpoint_set set;
    struct checkpoint *checkpoints; /* for each formula */

    struct session_cache sessions;
};

/* Outside a transaction: unless the monitor will serve, builds it from checkpoints and the records
 * after them. It takes the lock only to save much progress, and then for moments at a time. */
bool replay_prepare(struct replay *replay, struct error *err) MUST_CHECK;
/* Whether a piece of a checkpoint was damaged, or replaced by another session, when the monitor
 * came to read it. What it has decided since it was prepared must then be decided again. */
bool replay_missed(const struct replay *replay);
/* For when that keeps happening. Returns false. */
bool replay_fail_to_read(const struct replay *replay, struct error *err);
/* Outside a transaction: drops the monitor, as when it has seen events that were not committed. */
void replay_discard(struct replay *replay);

/* A record_visitor whose context is the replay. */
bool replay_record(const struct record *record, void *context, struct error *err);

/* Observes the verdict that follows a request's event. */
void replay_verdict(struct replay *replay, struct policy_event request, bool allowed);

/* Under the lock: saves checkpoints, if the next start would otherwise have much to replay. If
 * that could take long, it is left to the next replay_prepare. */
bool replay_checkpoint(struct replay *replay, struct error *err) MUST_CHECK;
/* Whether replaying would now take much longer than saving does. */
bool replay_checkpoint_overdue(const struct replay *replay);
