/* A value as a monitor keeps it. Temporal conditions only order numbers and test other values for
 * equality, so a long value is kept as a 240-bit digest: a 2 MB command takes 32 bytes. */
#pragma once

#include "policy-lang/value.h"

/* Cells are equal when their bytes are. */
struct cell {
    union {
        struct {
            uint8_t type; /* an enum value_type */
            uint8_t size; /* of `bytes`; more than fits means that they are a digest */
            uint8_t bytes[30];
        };
        struct {
            int64_t header;
            int64_t number;
        };
    };
};

struct cell cell_of(const struct value *value);
/* The cell of the set that has these items. Reorders them. */
struct cell cell_of_set(struct cell *items, size_t count);

static inline struct cell cell_of_long(int64_t number)
{
    struct cell cell = {.type = VALUE_LONG};
    cell.number = number;
    return cell;
}

static inline bool cells_equal(const struct cell *a, const struct cell *b, size_t count)
{
    return memcmp((const char *)a, (const char *)b, count * sizeof *a) == 0;
}
