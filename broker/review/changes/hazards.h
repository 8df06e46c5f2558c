/* The files that a program on the host would run or obey without being asked to. */
#pragma once

#include "broker/review/changes/changes.h"

/* Sets `hazard`, `hazard_from` and `repository` in each change. */
void hazards_find(struct changes *changes, const struct workspace *surroundings);

/* What one yes is given to: a file, or a nested `.git` with all that it holds. */
static inline const char *hazard_name(const struct change *change)
{
    return change->repository ?: change->path;
}
