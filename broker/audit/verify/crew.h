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

/* Within a read transaction: checks the chain after `result->origin`, and the pages. It counts the
 * sessions, and gives the two checks' findings apart. */
bool crew_check(struct history *history, struct crew_settings settings, struct verification *result,
                struct finding *in_chain, struct finding *in_pages, struct error *err) MUST_CHECK;
