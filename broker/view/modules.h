/* Shows a local MCP server's own code. */
#pragma once

#include "broker/view/view.h"

/* Shows a regular file read-only, unless it is shown already, with the code that it is likely to
 * load: its installation, its node_modules, or the modules of its own language beside it. Other
 * files beside it, which may be settings or credentials, stay out. */
void modules_grant(struct view *view, const char *path);
