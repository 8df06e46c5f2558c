/* Guards the hooks and configuration of the git folders that exist when a session starts. */
#pragma once

#include "broker/git/record.h"
#include "broker/git/sources.h"
#include "broker/view/view.h"

/* Fills `record`, whose reach is set, and saves it. `global` holds the user's settings. Sets
 * `*sealed` if some worktree's git folder was made read-only. */
bool git_guard_all(struct view *view, struct git_record *record, const struct git_sources *global,
                   bool *sealed, struct error *err) MUST_CHECK;
