#pragma once

#include "broker/session/decider.h"

/* What the agent is told: what was refused, by which rules, what is missing and when to retry. It
 * is safe for a terminal, and ends with a newline. */
const char *refusal_message(const struct action *action, const struct policy_decision *decision,
                            struct history *history, struct arena *arena);
