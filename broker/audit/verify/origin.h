/* Where the chain of a history begins. */
#pragma once

#include "broker/audit/verify/finding.h"
#include "broker/history/history.h"

/* All zeroes for a history that was never pruned. */
struct origin {
    int64_t seq; /* the chain is whole from the record after this one */
    unsigned char hash[DIGEST_BYTES];
    int64_t pruned_by;  /* the RECORD_PRUNED that says so, which is after `seq` */
    bool is_unfinished; /* that prune has more to delete */
};

/* Within a read transaction. It checks whatever is left of the records up to `origin->seq`, and
 * adds to `finding` if that is not what was kept. The caller checks the rest, which includes the
 * record that this relied on, and its seal. */
bool origin_find(struct history *history, struct origin *origin, struct finding *finding,
                 struct error *err) MUST_CHECK;
