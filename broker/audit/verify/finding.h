/* What is wrong with a history. */
#pragma once

#include <stdint.h>

#include "common/error.h"

enum flaw {
    FLAW_NONE,
    FLAW_CHANGED,
    FLAW_REMOVED,
    FLAW_REORDERED,
    FLAW_INSERTED,
    FLAW_REWRITTEN, /* the hashes were made again, so only a range can be named */
    FLAW_UNSEALED,  /* a seal is missing */
    FLAW_CUT,
    FLAW_REPLACED,
    FLAW_SCHEMA,
    FLAW_DAMAGED,
    FLAW_UNKNOWN_KEY,
};

/* All zeroes is none. */
struct finding {
    enum flaw flaw;
    int64_t first, last; /* records, or 0 if it is about none */
    char message[1024];
};

/* Keeps whichever finding is about the earlier record. One that is about none comes last. */
void finding_add(struct finding *finding, enum flaw flaw, int64_t first, int64_t last,
                 const char *format, ...) PRINTF_LIKE(5);
void finding_merge(struct finding *finding, const struct finding *other);
const char *flaw_name(enum flaw flaw);
