/* Random names and tokens. */
#pragma once

#include "common/arena.h"
#include "common/error.h"

/* An even number of hexadecimal digits, up to 512. `what` names them in an error. */
const char *random_hex(size_t digits, const char *what, struct arena *arena, struct error *err);
