/* The page's server. One process has every connection, and never opens the history. A child
 * answers each request for that, so a slow one holds up no other, and can be stopped. */
#pragma once

#include "broker/audit/ui/site.h"

/* On 127.0.0.1. If `*port` is 0, it gets a free one. Returns the socket. */
int ui_listen(int *port, struct error *err);
/* Until `stop` is readable. */
bool ui_serve(struct site *site, int listener, int stop, struct error *err) MUST_CHECK;
