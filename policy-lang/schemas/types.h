/* Makes types of those that a schema writes out or names. One that is refused is `type_any`. */
#pragma once

#include "policy-lang/schemas/declarations.h"

const struct type *resolve_written_type(struct resolver *resolver, struct span space,
                                        struct type_syntax *syntax);
/* An entity type's attributes, or an action's context. */
const struct type *resolve_shape(struct resolver *resolver, const struct declaration *owner);
/* After resolve_schema, a type as the action's namespace sees it. */
const struct type *resolve_type_for(struct resolver *resolver, const struct schema_action *action,
                                    const struct reference *name);
