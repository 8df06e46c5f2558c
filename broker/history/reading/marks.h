/* A set of records, at a bit each. All zeroes is empty. */
#pragma once

#include "common/buffer.h"

struct marks {
    struct buffer bits;
};

static inline bool marks_have(const struct marks *marks, int64_t seq)
{
    return seq > 0 && (size_t)seq / 8 < marks->bits.size &&
           marks->bits.data[seq / 8] >> seq % 8 & 1;
}

/* `seq` is that of a record that exists. */
static inline void marks_add(struct marks *marks, int64_t seq)
{
    while (marks->bits.size <= (size_t)seq / 8)
        buffer_put_int(&marks->bits, 0);
    ((unsigned char *)marks->bits.data)[seq / 8] |= 1U << seq % 8;
}

static inline void marks_free(struct marks *marks)
{
    buffer_free(&marks->bits);
}
