/* What private keys, tokens, email addresses and card numbers look like in text that has no
 * escapes. Pure, and linear in its input. */
#pragma once

#include "common/messages/network.h"

enum {
    SHORTEST_ITEM = 6 /* a@b.cd */
};

struct findings {
    const struct network_settings *network; /* for its placeholders */
    unsigned masked;                        /* the kinds to overwrite */
    unsigned kinds;                         /* the others that have been found */
    bool changed;
};

/* A NUL must follow `text`, which is written to only if some kind is masked. */
void items_find(char *text, size_t size, struct findings *findings);
