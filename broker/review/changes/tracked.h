/* What the real repository's index lists. */
#pragma once

#include "broker/review/changes/changes.h"

/* Visits those of `candidates` that the real repository's index lists. It reorders them. */
void tracked_visit(const struct changes *changes, change_vec *candidates,
                   void (*visit)(struct change *tracked));
/* Visits each path in the real repository's index, and perhaps some that are not. */
void tracked_scan(const struct changes *changes, void (*visit)(const char *path, void *context),
                  void *context);
