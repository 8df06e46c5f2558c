/* What the agent is told of an action that is refused or has to wait. */
#pragma once

#include "broker/session/decision/ruling.h"

/* Starts the last line of a refusal that was recorded. */
#define POINTER_TO_LOG "  more, outside the sandbox: weir log why "

/* Rounded up, or 0 if waiting does not help. */
int64_t seconds_until_retry(const struct policy_decision *decision);

/* What the agent is told: what was refused, by which rules, what is missing and when to retry. It
 * is safe for a terminal, and ends with a newline. */
const char *refusal_message(const struct action *action, const struct ruling *ruling,
                            struct arena *arena);

/* The line that the agent gets while the action is held, for at most so long. */
const char *waiting_message(const struct action *action, int64_t microseconds, struct arena *arena);

/* Any other line of Weir's for the agent, safe for a terminal. */
const char *notice_message(const char *text, struct arena *arena);

/* As `summary` in the history's view, but whole. */
const char *summary_of(const char *action, struct value input, struct arena *arena);
/* `reason`, with the summary of the action `cause`, if it is not 0, in place of `words`. */
const char *name_cause(const char *reason, struct span words, int64_t cause,
                       struct history *history, struct arena *arena);
