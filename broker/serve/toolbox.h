/* The tools of `weir mcp serve`. Their arguments reach no setting of a session. */
#pragma once

#include "broker/serve/server.h"

/* As tools/list has them, with the operator's limits filled in. */
json_t *toolbox_describe(const struct server *server, struct error *err);
/* As a method's `start`. It fails only if there is no such tool. */
bool toolbox_call(struct rpc *rpc, struct error *err) MUST_CHECK;
