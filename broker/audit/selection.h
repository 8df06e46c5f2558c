/* Which actions an auditor wants to see. All zeroes selects every one. */
#pragma once

#include "broker/history/database.h"

enum {
    SESSION_DIGITS_SHOWN = 8 /* of its id, in a listing */
};

/* An action must match one member of each list that is not empty. */
struct selection {
    struct string_list sessions; /* ids */
    struct string_list agents;
    struct string_list actions;  /* "shell:exec" */
    struct string_list verdicts; /* "allow", "deny", "held" or "would-deny" */
    struct string_list rules;
    const char *text;     /* within the summary, however long, a query or a call's arguments */
    int64_t since, until; /* microseconds since 1970, or 0. `until` is not included */
};

/* Adds a filter as a person typed it. `name` is "session", "agent", "action", "verdict", "rule",
 * "since", "until" or "text". Sessions stay as they were typed until selection_resolve. */
bool selection_set(struct selection *selection, const char *name, const char *typed,
                   struct arena *arena, struct error *err) MUST_CHECK;

/* Turns the sessions that were typed (an id or its start, a name, or "last") into the ids that they
 * have in this history. One that it does not have is kept, and matches nothing. */
bool selection_resolve(struct selection *selection, struct database *database, struct arena *arena,
                       struct error *err) MUST_CHECK;
