/* Recognises pushes and package uploads on the wire, whatever program sends them. Pure. */
#pragma once

#include "net-gateway/http/target.h"

struct effect {
    const char *name; /* "git:push", "package:publish" or "" */
    struct string_list refs;
    bool refs_unknown;
};

enum body_extent {
    BODY_WHOLE,
    BODY_GROWING, /* more can be waited for */
    BODY_CUT,     /* there is more, but the decision cannot wait for it */
};

/* `body` is the start of the body, as it came. Returns false, for BODY_GROWING only, if it needs
 * more of it, which it does only for a request that could have an effect. */
bool effect_find(const struct request *request, const char *host, const struct target *target,
                 struct span body, enum body_extent extent, struct effect *effect,
                 struct arena *arena);
