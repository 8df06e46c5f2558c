/* What people have said that bears on a request which needs approval. It only reads. */
#pragma once

#include "broker/history/prompts.h"

enum {
    /* For so long after a no, or after nobody answered, the same request raises no new prompt. A
     * single yes also lasts at least as long. */
    QUIET_SECONDS = 60
};

/* What a request needs approval for. */
struct plea {
    const char *key;      /* the same for each retry of it */
    const char *wide_key; /* the same for all of its agent and workspace */
    struct value rules;   /* a set of ids */
    const char *policy;   /* its hash if one of those is only a place in it, else "" */
    int64_t prompt;       /* on which it waits already, or 0 */
};

enum stand {
    STAND_UNASKED,
    STAND_OPEN,
    STAND_ALLOWED,
    STAND_REFUSED,
    STAND_UNANSWERED,
    /* These are only for one that waits. */
    STAND_USED,     /* a single yes went to a retry of it */
    STAND_LAPSED,   /* the yes ran out, or was revoked, before it could be used */
    STAND_OUTGROWN, /* a rule that the prompt did not show is against it by now */
};

struct standing {
    enum stand stand;
    struct prompt prompt; /* that says so, unless it is unasked */
};

bool standing_find(struct history *history, const struct plea *plea, int64_t now,
                   struct standing *standing, struct arena *arena, struct error *err) MUST_CHECK;
/* Whether the prompt showed all of the plea's rules. */
bool prompt_shows(const struct prompt *prompt, const struct plea *plea);
/* Whether the prompt, or its grant, could still bear on a new request. */
bool prompt_may_stand(const struct prompt *prompt, int64_t now);
/* For the refusal of a request that is neither allowed nor left to wait. */
const char *standing_reason(const struct standing *standing, int64_t now, struct arena *arena);
