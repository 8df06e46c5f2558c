/* Durations as people type them: "90d", "1h30m" or "2 weeks". A month is 30 days and a year 365. */
#pragma once

#include <stdint.h>

#include "common/error.h"

bool duration_read(const char *typed, int64_t *microseconds, struct error *err) MUST_CHECK;
/* Reads one from the start of `*at`, in microseconds. Unless it `needs_amount`, "week" is one. */
bool duration_take(const char **at, bool needs_amount, int64_t *total);
