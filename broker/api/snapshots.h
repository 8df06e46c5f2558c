/* The methods that take, list and restore snapshots of a reviewed workspace, and fork it. */
#pragma once

#include "broker/api/rpc.h"

extern const struct rpc_method snapshot_methods[];
