/* A person's side of one history: what waits for them, and their answers. `weir approve` and the
 * API both work through it. It has a connection of its own, and needs no session. */
#pragma once

#include <jansson.h>

#include "broker/history/prompts.h"

/* A failure with this code says that there is no such open prompt, or grant in force. */
#define DESK_NOT_FOUND ESRCH

struct desk {
    struct history history;
    bool opened;
};

/* Call desk_close even if this fails. */
bool desk_open(struct desk *desk, const char *history, struct error *err) MUST_CHECK;
void desk_close(struct desk *desk);
#define cleanup_desk CLEANUP(desk_close)

/* Arrays, as docs/reference/api.md has them: the prompts for which a request waits, and the grants
 * in force. */
json_t *desk_prompts(struct desk *desk, struct error *err);
json_t *desk_grants(struct desk *desk, struct error *err);
/* desk_prompts, for one who only looks: it takes no lock, and the history may be read-only. */
json_t *desk_glance(const char *path, struct error *err);

/* Who answers or revokes, besides the user that this process runs as. */
struct signature {
    const char *via; /* "terminal", "command", "api" or "ui" */
    const char *by;  /* or NULL */
};

struct answer {
    bool allow;
    int64_t milliseconds; /* of a grant, or 0 to allow it once */
    const char *scope;    /* of a grant: "request", "rules", or NULL for the first */
    const char *reason;   /* for the agent, or NULL */
    struct signature signature;
};

/* Whether its parts go together, and are within their limits. */
bool answer_check(const struct answer *answer, struct error *err) MUST_CHECK;
/* Sets `*waiting`, unless that is NULL, to how many requests wait for it. */
bool desk_answer(struct desk *desk, int64_t id, const struct answer *answer, int64_t *waiting,
                 struct error *err) MUST_CHECK;
bool desk_revoke(struct desk *desk, int64_t id, struct signature signature,
                 struct error *err) MUST_CHECK;
/* Whether those two would find `id`. */
bool desk_has_prompt(struct desk *desk, int64_t id, struct error *err) MUST_CHECK;
bool desk_has_grant(struct desk *desk, int64_t id, struct error *err) MUST_CHECK;

/* desk_answer, for whoever has the history's lock and has checked the answer. */
bool prompt_answer(struct history *history, int64_t id, const struct answer *answer,
                   int64_t *waiting, struct error *err) MUST_CHECK;
