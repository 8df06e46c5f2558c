/* How a fuzzer fails. */
#pragma once

#include "common/text/text.h"

static inline void require(bool condition)
{
    if (!condition)
        abort();
}

static inline void require_printable(struct span text)
{
    cleanup_buffer struct buffer printable = {0};
    text_add_printable(&printable, text, KEEP_NEWLINES);
    if (!span_equal(buffer_span(&printable), text))
        abort();
}
