#pragma once

#include "broker/review/changes.h"

/* Visits those of `candidates` that the real repository's index lists. It reorders them. */
void tracked_visit(const struct changes *changes, change_vec *candidates,
                   void (*visit)(struct change *tracked));
