/* Which actions an auditor wants to see. All zeroes selects every one. */
#pragma once

#include "common/arena.h"

/* An action must match one member of each list that is not empty. */
struct selection {
    struct string_list sessions; /* ids */
    struct string_list agents;
    struct string_list actions;  /* "shell:exec" */
    struct string_list verdicts; /* "allow", "deny", "held" or "would-deny" */
    struct string_list rules;
    const char *text;     /* within the summary, whatever the case of ASCII letters; or NULL */
    int64_t since, until; /* microseconds since 1970, or 0. `until` is not included */
};
