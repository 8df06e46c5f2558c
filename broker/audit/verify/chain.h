/* Checks a stretch of the chain of hashes. Each record has its hash stored beside it, so stretches
 * can be checked in any order, and at once. Call quick_digest_load first. */
#pragma once

#include "broker/audit/verify/origin.h"
#include "broker/audit/verify/reach.h"

struct stretch {
    int64_t first, last;
    bool ends_history;
    /* What it finds. */
    int64_t sessions, finished_sessions;
    struct census census;
    struct finding finding;
};

bool chain_check(struct database *database, const struct origin *origin, struct stretch *stretch,
                 struct error *err) MUST_CHECK;

/* For what chain_check found: tells whether that record is elsewhere, or was removed and the later
 * ones numbered again. It may read the whole history. */
bool chain_explain(struct history *history, const struct origin *origin, struct finding *finding,
                   struct error *err) MUST_CHECK;
