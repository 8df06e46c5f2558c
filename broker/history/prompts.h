/* The records of approval: held requests, the prompts that they raise, and what becomes of those.
 * None of them is an event. Times are on the history's clock. */
#pragma once

#include "broker/history/history.h"
#include "policy-lang/value.h"

struct prompt {
    int64_t id; /* 0 if there is no such prompt. The request that raised it is the next record */
    int64_t session;
    int64_t deadline;
    struct value question; /* all that its record says */
    struct value rules;    /* the set of their ids */
    const char *policy;    /* as in its plea */
    const char *key;       /* of the request */
    const char *wide_key;  /* of its agent and workspace */

    int64_t answered; /* when, or 0 */
    struct value answer;
    bool allows;
    bool is_grant;
    int64_t until; /* when the answer lapses */
    bool closed;   /* a grant was revoked, a single yes was used, or nobody answered */
};

/* What it sets lives in `arena`. */
bool prompt_read(struct history *history, int64_t id, struct prompt *prompt, struct arena *arena,
                 struct error *err) MUST_CHECK;
/* Under the lock: adds a RECORD_ANSWER, RECORD_CLOSED or RECORD_RELEASED about the record `id`. */
bool prompts_append(struct history *history, enum record_kind kind, int64_t id, int64_t session,
                    struct value body, struct error *err) MUST_CHECK;

/* Each of these adds ids. Here, the latest few prompts for one request, newest first. */
bool prompts_find(struct history *history, const char *key, record_ids *ids,
                  struct error *err) MUST_CHECK;
/* The prompts whose grants are in force at `now`: with either key, or all if those are NULL. */
bool prompts_find_grants(struct history *history, const char *key, const char *wide_key,
                         int64_t now, record_ids *ids, struct error *err) MUST_CHECK;
/* The requests that are still held, oldest first: of one session, or with 0, of any. */
bool prompts_find_held(struct history *history, int64_t session, record_ids *ids,
                       struct error *err) MUST_CHECK;

/* How many of a session's prompts could still be answered at `now`. */
bool prompts_count_open(struct history *history, int64_t session, int64_t now, int64_t *count,
                        struct error *err) MUST_CHECK;
/* A number that changes with each answer. */
bool prompts_latest_answer(struct history *history, int64_t *seq, struct error *err) MUST_CHECK;
/* Sets the id under which a held request was decided, or 0 if it still waits. */
bool prompts_find_verdict(struct history *history, int64_t held, int64_t *decided,
                          struct error *err) MUST_CHECK;

/* Under the lock: refuses all that an ending session holds. Visits the refusals. */
bool prompts_refuse_held(struct history *history, int64_t session, record_visitor *visit,
                         void *context, struct error *err) MUST_CHECK;
