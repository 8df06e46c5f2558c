/* The session that answers a workspace's hooks outside a sandbox, when none is named. The first
 * call starts it, and any call replaces it if its files have changed. */
#pragma once

#include "broker/cli/start.h"

struct standby {
    struct start *start;
    const struct workspace *workspace;
    int idle_seconds;
    struct arena *arena;
};

/* Returns a socket to one that has the files as they are now. */
int standby_connect(const struct standby *standby, struct error *err);
/* To whichever one runs. Fails with ESRCH if none does. */
int standby_connect_if_running(const struct standby *standby, struct error *err);
