/* Hides the system's settings that not every user may read, such as keys that a group shares. Root
 * has other means: see as_root.h. */
#pragma once

#include "broker/view/view.h"

/* What `files.read` or another grant names stays. */
bool private_files_hide(struct view *view, struct error *err) MUST_CHECK;
/* Whether the resolved `path` is such a file or folder. */
bool private_files_include(const char *path);
/* What the search that is kept at `path` found, unless it is out of date or damaged. */
bool private_files_recall(const char *path, struct string_list *found, struct arena *arena);
