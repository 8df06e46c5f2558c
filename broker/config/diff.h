/* Compares two texts line by line. */
#pragma once

#include "common/buffer.h"

struct diff_totals {
    size_t added;
    size_t removed;
};

/* Adds the hunks of a unified diff, safe for a terminal. Every changed line is in them. The diff is
 * minimal unless finding that would take long; then it also has lines that did not change. */
struct diff_totals diff_add(struct buffer *out, struct span before, struct span after);
/* The same with the lines' own bytes, for a program to apply. */
struct diff_totals diff_add_exactly(struct buffer *out, struct span before, struct span after);
