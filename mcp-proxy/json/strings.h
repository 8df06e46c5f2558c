/* JSON's strings. `quoted` is always one that the scanner has passed, with its quotes. */
#pragma once

#include "common/buffer.h"

/* The first quote, backslash or control character, or else `end`. Sets `*non_ascii` if there is
 * such a byte before that, and perhaps if there is one just after. */
const char *find_special(const char *at, const char *end, bool *non_ascii);

/* What it stands for: a part of `quoted`, or else all of `scratch`. A lone surrogate takes the
 * three bytes that UTF-8 forbids for it. */
struct span unquote(struct span quoted, struct buffer *scratch);

/* The reverse, in the one shortest spelling. Other stray bytes pass as they are. */
void add_quoted(struct buffer *out, struct span bytes);

/* The three bytes that unquote gives for a lone one. */
bool starts_with_surrogate(struct span bytes);
bool span_is_utf8(struct span bytes);
/* Whether it has only letters, digits and "+/=". */
bool span_is_base64(struct span bytes);
