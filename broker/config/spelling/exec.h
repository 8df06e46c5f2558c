/* How the fields of `shell:exec` are spelt. */
#pragma once

#include "broker/command/command.h"
#include "policy-lang/policy.h"

/* Advice for what a command's fields can never hold, whatever the tool, or NULL. */
const char *spelling_advise_on_exec(const struct grammars *grammars, struct literal literal,
                                    struct arena *arena);
/* The same for the whole of a `subcommand`, or one of the `flags`, of that program. */
const char *spelling_advise_for_program(struct grammars *grammars, const char *program,
                                        struct span field, const char *text, struct arena *arena);
