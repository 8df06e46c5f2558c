/* The keys of `limits`. */
#pragma once

#include "broker/config/keys.h"

extern const struct key limits_keys[];
