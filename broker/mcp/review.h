/* The part of `weir trust` that is about MCP tools. */
#pragma once

#include <stdio.h>

#include "broker/workspace.h"

/* Shows how each MCP tool that has changed differs from its pin, and accepts what it has shown.
 * Adds their number to `count`. */
bool review_tools(const struct workspace *workspace, FILE *out, size_t *count,
                  struct error *err) MUST_CHECK;
