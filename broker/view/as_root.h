/* A sandbox that root starts has no capabilities, but its user still owns root's files. */
#pragma once

#include "broker/view/view.h"

/* Before the fork of a sandbox, which would inherit them. It does nothing for other users. */
void as_root_leave_groups(void);

/* After view_finish_mounts. Leaves the sandbox only what any user may read of the system folders,
 * and lets it write granted folders that belong to another user, as that user. The list ends with
 * NULL. */
bool as_root_limit(struct view *view, const char *const *system_folders,
                   struct error *err) MUST_CHECK;

/* A detached mount in which the files of the folder's owner are root's. It is -1 if they are
 * already, or cannot be. */
int as_root_copy_as_owner(const char *folder);
