#pragma once

#include "shell-shim/guards.h"

/* Builds the plan's files in a new root and moves into it. Needs a mount namespace of its own. */
bool rootfs_enter(const struct plan *plan, struct guards *guards, struct error *err) MUST_CHECK;
