/* What an exported file holds. It may be passed on, so it tells of no other action or session. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "common/memory.h"

struct extract {
    VEC(int64_t) actions; /* in order */
    json_t *sessions;     /* an object, whose keys are the ids of theirs */
};

/* NULL stands for the whole history. */
bool extract_has_action(const struct extract *extract, int64_t id);
bool extract_has_session(const struct extract *extract, const char *id);
