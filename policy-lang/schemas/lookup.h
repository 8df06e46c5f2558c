/* Finds a schema's declarations by name. */
#pragma once

#include "policy-lang/schemas/declarations.h"

/* Comes first. Refuses a name that is reserved, declared twice, or hides another. */
void sort_declarations(struct resolver *resolver);
struct declaration *find_declaration(const struct resolver *resolver, enum declared what,
                                     struct span space, struct span name);

/* A name as it is used, and the namespaces to look for it in, in order. */
struct lookup {
    struct span name;
    struct span spaces[2];
    size_t count;
};

/* Of a `path` that is used within `space`. */
struct lookup lookup_of(struct span space, struct span path);
struct span qualified_name(struct arena *arena, struct span space, struct span name);
struct span namespace_of(const struct schema_action *action);
