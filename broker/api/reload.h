/* `session.reload`. */
#pragma once

#include "broker/api/rpc.h"

extern const struct rpc_method reload_methods[];
