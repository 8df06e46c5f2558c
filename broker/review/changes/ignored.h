/* `--skip-ignored`. */
#pragma once

#include "broker/review/changes/changes.h"

/* Leaves the changes to untracked files that the real repository ignores. The review's own
 * .gitignore has no say, or the agent could hide a file by it. `repositories` gets the working
 * trees of the nested ones that it ignores. */
bool ignored_leave(struct changes *changes, struct string_list *repositories,
                   struct error *err) MUST_CHECK;
