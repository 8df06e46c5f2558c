#include "broker/audit/verify/origin.h"

/* No history can be pruned yet, so each chain begins with record 1. */
bool origin_find(struct history *history, struct origin *origin, struct finding *finding,
                 struct error *err)
{
    (void)history, (void)finding, (void)err;
    *origin = (struct origin){0};
    return true;
}
