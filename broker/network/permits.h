/* Rules for the operator to paste, for the destinations that the policy says nothing about. */
#pragma once

#include "broker/config/config.h"

enum {
    MOST_PERMITS = 10
};

/* All zeroes is empty. */
struct permits {
    struct unpermitted {
        const char *scheme; /* "" for a tunnel */
        struct endpoint to;
        bool only_reads;
    } destinations[MOST_PERMITS];
    size_t count;
    bool more;
    struct arena arena;
};

/* Notes a request that has no fault. Returns a rule, on one line, that allows it. */
const char *permits_suggest(struct permits *permits, const struct net_request *request,
                            struct arena *arena);
/* Appends the rules for all that were noted, if any were, and where to put them. */
void permits_describe(const struct permits *permits, const struct config *config,
                      struct buffer *out);
/* Ends a sentence, and appends the words that lead in to rules to paste. */
void permits_say_where(const struct config *config, struct buffer *out);
void permits_free(struct permits *permits);
