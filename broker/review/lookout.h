/* A file that is to be hidden may appear in the real workspace during a session. Overlayfs would
 * show it and tell nobody, so this watches the real folders and has the guards applied again. */
#pragma once

#include "broker/review/overlay.h"
#include "broker/session/watch.h"
#include "shell-shim/plan.h"

/* All zeroes watches nothing. */
struct lookout {
    struct arena arena;
    VEC(struct expected) expected;
    struct event *appeared;
    pid_t keeper;
};

/* Before the sandbox is built. */
void lookout_plan(struct lookout *lookout, const struct review *review,
                  const struct overlay *overlay, const struct plan *plan);
/* `keeper` is the process that keeps the guards. */
bool lookout_start(struct lookout *lookout, struct event_base *base, pid_t keeper,
                   struct error *err) MUST_CHECK;
void lookout_stop(struct lookout *lookout);
