/* Shows the programs on the user's PATH. */
#pragma once

#include "broker/view/view.h"

/* Shows, read-only, the folders on PATH and what their programs need, but nothing else beside them.
 * Call it once the view has its writable grants. What cannot be shown safely is left out. */
void toolchains_grant(struct view *view);
/* The same for one folder of programs. */
void toolchains_grant_installation(struct view *view, const char *programs);

/* Whether many things share the resolved folder, so that one of them says nothing about the rest.
 */
bool is_shared_folder(const struct view *view, const char *path);
/* Shows it if it exists and no sandbox could have altered it. */
void toolchains_grant_folder(struct view *view, const char *folder);
