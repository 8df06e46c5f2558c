/* The keys of `limits`. */
#pragma once

#include "broker/config/keys/keys.h"

extern const struct key limits_keys[];
