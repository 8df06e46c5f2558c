/* The sandbox's global git settings and ignore file. */
#pragma once

#include "broker/git/sources.h"
#include "broker/view/view.h"
#include "common/messages/network.h"

/* Whether some setting that the sandbox would get depends on a condition. */
bool git_home_needs_query(const struct git_sources *global);

/* `sealed` says that some worktree's git folder is read-only in the sandbox. */
void git_home_add(struct view *view, const struct git_sources *global, bool sealed,
                  const struct network_settings *network);
