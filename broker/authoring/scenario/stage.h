/* Sessions with no sandbox: a live session's decider, over a history in memory, on a clock that
 * moves only when it is told to. */
#pragma once

#include "broker/authoring/scenario/scenario.h"
#include "broker/mcp/calls.h"
#include "broker/network/permits.h"
#include "broker/session/decision/lineage.h"

enum {
    MAX_STAGED_SESSIONS = 1000
};

/* Each different one is a session. */
struct cast {
    const char *agent;
    const char *session;
    const char *tree;
};

struct seat {
    struct cast cast;
    struct session_facts facts;
    int64_t record;
    struct lineages lineages;
};

/* It must not move once it is open. */
struct stage {
    const struct config *config;
    int64_t time; /* microseconds since 1970, but see stage_now */
    struct decider decider;
    VEC(struct seat *) seats;
    struct seat *seat;          /* whose actions are decided, or NULL before the first */
    struct gateway_setup setup; /* made at the first request, since that reads every rule */
    bool has_setup;
    struct permits permits;
    struct calls calls;
    struct arena arena;
};

/* Call stage_close even if this fails. */
bool stage_open(struct stage *stage, const struct config *config, int64_t time,
                struct error *err) MUST_CHECK;
void stage_close(struct stage *stage);

int64_t stage_now(const struct stage *stage);
/* Goes over to that session, which starts if it is new. */
bool stage_enter(struct stage *stage, struct cast cast, struct error *err) MUST_CHECK;

/* Whether the step needs no decision: it is on a file that no rule mentions, or is a read, which
 * this records. */
bool stage_passes_by(struct stage *stage, const struct step *step, int64_t parent, const char *cwd);
/* The action of a step, as a live session would describe it. `step` must outlast it. */
struct action *stage_describe(struct stage *stage, const struct step *step, int64_t parent,
                              const char *cwd);
/* Records the end of the action that `step` started. */
void stage_end(struct stage *stage, const struct step *step, int64_t id,
               const struct sequel *sequel);
