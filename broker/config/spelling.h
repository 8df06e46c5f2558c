/* Respells or refuses the programs, commands and effects in a policy that Weir never records. */
#pragma once

#include "broker/command/command.h"
#include "policy-lang/policy.h"

/* The check borrows `grammars`, and its advice may quote them. */
struct literal_check spelling_check(struct grammars *grammars);
