/* What differs between the agents whose hooks Weir answers. */
#pragma once

#include "mcp-proxy/json/value.h"

enum tool_outcome {
    TOOL_SUCCEEDED,
    TOOL_FAILED,
    TOOL_UNKNOWN, /* the agent does not say, so no gate may open on it */
};

/* Which argument of a built-in tool says what it acts on. A table ends with one without a name. */
struct known_tool {
    const char *name;
    const char *key;
    enum {
        HOLDS_SHELL,
        HOLDS_FILE,
        HOLDS_PATCH,
    } holds;
};

struct dialect {
    const char *name;
    int timeout_seconds;          /* safely below the agent's own default */
    const char *project_variable; /* names the folder that the agent was started in, or NULL */
    const struct known_tool *tools;

    /* The names of events. The lists end with NULL. */
    const char *before;
    const char *const *after;
    const char *const *others;

    enum tool_outcome (*outcome)(struct json event);
    const char *refusal_start; /* a JSON string goes between these two */
    const char *refusal_end;
};

/* Ends with an entry without a name. */
extern const struct dialect dialects[];
