#pragma once

#include "broker/review/changes.h"

/* Leaves the changes to untracked files that the real repository ignores. The review's own
 * .gitignore has no say, or the agent could hide a file by it. */
bool ignored_leave(struct changes *changes, struct error *err) MUST_CHECK;
