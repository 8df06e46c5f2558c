/* Dogwood's traces: one event a line. */
#pragma once

#include "policy-lang/entities.h"
#include "policy-lang/syntax/tree.h"

/* What a line leaves out is absent. A number or an extension value that Cedar cannot hold is
 * foreign, and a null is absent. */
struct trace_event {
    int64_t seconds;
    struct place stamp;
    struct value principal;
    struct value resource;
    struct entity *entities;
    size_t entity_count;
    struct value context;
    struct value action; /* absent for a blank line */
    struct span kind;
    struct value fields;
};

/* A NUL must follow the text, into which the results point. Unless the compiler is `standard`, a
 * number with a fraction is foreign, as it is in a tool's arguments. */
struct trace_event trace_read_event(struct compiler *compiler, const struct policy_source *line);
