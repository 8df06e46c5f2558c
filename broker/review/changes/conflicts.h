/* Tells where the host has changed a file since the review began. Nothing was recorded of the tree
 * at that time, so this goes by change times, and by the baseline where that has the file. */
#pragma once

#include "broker/review/changes/changes.h"

bool conflicts_is_recent(const struct changes *changes, const struct tree_entry *real);
/* For a path at which both trees hold the same. */
void conflicts_note_agreement(struct changes *changes, const struct change *same);
/* Sets each `conflict`, and leaves the differences that are the host's work alone. */
void conflicts_find(struct changes *changes);
/* Before a session goes on with a review. The conflicts that there are stay so, but what the host
 * has done to other files is what the session starts from. */
void conflicts_carry_over(const struct review *review);
