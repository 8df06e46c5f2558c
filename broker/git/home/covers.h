/* Keeps git in the sandbox from taking a cover over one of the workspace's files for a change. */
#pragma once

#include "broker/git/config.h"
#include "broker/view/view.h"

/* Adds a filter to the sandbox's global settings, under which such a file always holds what the
 * index has. There is at most one. */
void git_covers_add(struct view *view, struct git_config *config);
