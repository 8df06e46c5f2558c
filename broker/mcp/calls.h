/* What is particular to an `mcp:call` on its way through the gateway's queue of requests. */
#pragma once

#include "broker/mcp/advice.h"
#include "broker/mcp/pins.h"
#include "broker/mcp/record.h"
#include "broker/network/secrets/secrets.h"
#include "broker/session/decision/lineage.h"

#define TOOLS_CALL "tools/call"

/* Set the first four members, and zero the rest. */
struct calls {
    const struct config *config;
    struct lineages *lineages;
    struct secrets *secrets;
    struct pins pins;

    struct advice advice;
    VEC(const char *) given; /* the credentials that servers have in their environments */
    bool given_found;
    struct arena arena;
};

/* Once the history is open. The credentials in the session's environment, and its secrets, then
 * become tokens in its commands and URLs too. */
void calls_start(struct calls *calls);
/* Tells the operator what needs doing, and frees. */
void calls_close(struct calls *calls);

/* All that is to be scrubbed. The values last as those of secrets_known do. Those from a server's
 * environment have 0 for an index. */
struct secret_values calls_known_secrets(struct calls *calls, struct arena *arena);
struct censor calls_censor(struct calls *calls, struct arena *arena);

/* Whether it is a local server that holds no credential and no socket. Then a call can get out only
 * by way of that server's own requests. */
bool calls_stay_inside(const struct calls *calls, const char *server);

/* Sets the action's name, parent, input and fault. `call` must be in its arena. */
void calls_describe(struct calls *calls, struct action *action, const struct mcp_call *call);
/* If `first` is a call of the same thing, makes `action` a further round with a copy of its input.
 */
bool calls_continue(struct action *action, const struct action *first);
/* Absent unless it ended with an answer. Also sets what is stored, and censors the reason. */
struct value calls_describe_outcome(struct calls *calls, struct action *action,
                                    struct net_outcome *outcome);
/* The parts of those that need no pin and no secret's source. `censor` has the action's arena. */
void describe_call(struct action *action, const struct mcp_call *call, struct censor censor,
                   struct lineages *lineages);
struct value describe_answer(struct action *action, struct net_outcome *outcome,
                             struct censor censor);

/* Whether some call by that agent with that server, method and tool could be allowed. The last two
 * may be NULL, for any. */
bool calls_may_allow(const struct calls *calls, const char *agent, const char *server,
                     const char *method, const char *tool);
/* For a call that no rule speaks of. NULL if a new permit could go round an existing one. */
const char *calls_suggest_permit(struct calls *calls, const struct action *action,
                                 struct arena *arena);

/* For a request, already described, that the gateway makes for a configured server. */
void calls_adopt_request(const struct calls *calls, struct action *action,
                         const struct net_request *request);
