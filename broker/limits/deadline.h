/* `limits.time`. */
#pragma once

#include "common/error.h"

struct loop;

/* Sets the loop's `deadline`, if there is a limit. The time that the machine sleeps counts. */
bool deadline_start(struct loop *loop, struct error *err) MUST_CHECK;
