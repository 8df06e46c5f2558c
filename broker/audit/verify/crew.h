/* Shares the reading of a whole history among threads, each with a connection of its own. */
#pragma once

#include "broker/audit/verify/verify.h"

/* Before the process opens a history. Otherwise one thread does it all. */
bool crew_allow_threads(void);

struct crew_settings {
    bool has_threads;
    bool shows_progress;
    int64_t last; /* record */
};

/* Within a read transaction: checks all the records' stretches, and counts the sessions. */
bool crew_check(struct history *history, struct crew_settings settings, struct verification *result,
                struct finding *finding, struct error *err) MUST_CHECK;
