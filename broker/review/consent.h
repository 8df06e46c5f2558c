/* The person's yes to something that an apply does not do unasked. */
#pragma once

#include "common/buffer.h"

struct consent {
    struct string_list allowed; /* the values of --allow */
    bool may_ask;               /* on the terminal, if there is one */
};

/* Whether --allow has `name`. */
bool consent_is_flagged(const struct consent *consent, const char *name);
/* Whether it has `path`, or a folder above it whose path is no shorter than `shortest`. */
bool consent_covers(const struct consent *consent, const char *path, size_t shortest);
/* Whether it has `name`, or else the answer on a terminal. `reason` follows the name in the
 * question: "is run by direnv". `shown` comes before it, and may be empty. All three may be the
 * agent's text. */
bool consent_obtain(const struct consent *consent, const char *name, const char *reason,
                    struct span shown);
