/* Times and durations as people type them. docs/auditing.md lists the forms. */
#pragma once

#include <stdint.h>

#include "common/error.h"

/* The stretch that a typed time names, in microseconds since 1970: a whole day for a date, a second
 * for "14:30:05", and an instant, with `end` equal to `start`, for "14:30" or "2h ago". A local
 * time that comes twice stretches from the first to the second. */
struct moment {
    int64_t start, end;
};

/* A time without a zone is local. */
bool moment_parse(const char *typed, int64_t now, struct moment *moment,
                  struct error *err) MUST_CHECK;
/* "90d", "1h30m" or "2 weeks". A month is 30 days and a year 365. */
bool moment_parse_duration(const char *typed, int64_t *microseconds, struct error *err) MUST_CHECK;
