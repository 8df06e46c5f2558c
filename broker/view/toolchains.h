#pragma once

#include "broker/view/view.h"

/* Shows, read-only, the folders on PATH and what their programs need, but nothing else beside them.
 * Call it once the view has its writable grants. What cannot be shown safely is left out. */
void toolchains_grant(struct view *view);
