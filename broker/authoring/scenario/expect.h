/* Compares a verdict with what a step expects, and puts both in a scenario's words. */
#pragma once

#include "broker/authoring/scenario/scenario.h"
#include "broker/session/decision/decider.h"

/* `faulty` is whether the action had to be refused whatever the policy says. */
bool expectation_is_met(const struct expectation *expected, const struct verdict *verdict,
                        bool faulty);

/* It also points out a rule that `policy` lacks. */
const char *expectation_text(const struct expectation *expected, const struct policy *policy,
                             struct arena *arena);
/* With as much as `expected` asks about. */
const char *verdict_text(const struct verdict *verdict, const struct expectation *expected,
                         bool faulty, struct arena *arena);
