/* Times as people type them. docs/reference/log.md lists the forms. */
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
