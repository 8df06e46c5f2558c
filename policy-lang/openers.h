/* Narrows the patterns by which a past event helps a request to pass, so that two cheap forgeries
 * open no gate unless its rule says that they may. */
#pragma once

#include "policy-lang/compiled.h"

/* Unless such a pattern mentions the field itself, one that a tool call could match gets
 * `input.self_reported: context.input.self_reported`, and one on how a command ended gets
 * `output.overrides: []`. Where it may help or hinder, loading fails instead. It comes after
 * resolve_names, and before formulas are resolved. */
void narrow_openers(struct compiler *compiler, struct rule *rule);
