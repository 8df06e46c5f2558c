/* Why a machine refuses what a sandbox needs, and what its owner can do about it. */
#pragma once

#include "common/error.h"

enum namespace_step {
    STEP_CREATE,
    STEP_MAP_USER,
    STEP_MAP_ROOT, /* the same, when root does it */
    STEP_MOUNT,
};

/* Adds the likely cause and its remedy to the kernel's refusal of that step. Returns false. */
bool obstacle_explain(enum namespace_step step, struct error *err);

/* Fails where Yama lets nothing be traced. */
bool tracing_check_allowed(struct error *err) MUST_CHECK;
