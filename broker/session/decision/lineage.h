/* The fields of `input` that an action takes from the commands above it. */
#pragma once

#include "broker/session/decision/decider.h"

struct lineage {
    struct value caller;
    struct value ancestors;
    struct value ancestor_effects;
    struct value operation; /* that of the nearest ancestor with the same effect, or a new one */
    struct value tree;      /* that ancestor's, or the workspace's */
};

/* Those that every `input` has, but for `effect`. */
#define LINEAGE_FIELDS(lineage, self_reported)                                      \
    FIELD("ancestor_effects", (lineage).ancestor_effects),                          \
        FIELD("ancestors", (lineage).ancestors), FIELD("caller", (lineage).caller), \
        FIELD("operation", (lineage).operation),                                    \
        FIELD("self_reported", value_bool(self_reported)), FIELD("tree", (lineage).tree)

struct lineages {
    struct decider *decider;
    const char *workspace_tree; /* a restore changes its text, so copy it */
    const char *renewal_mark;   /* see workspace_tree */
    const char *root_caller; /* what started the session's command, such as "mcp:NAME", or NULL */
    const char *root_grant;  /* what stands in for that command's permit, until it is decided */
    int64_t operations;
    /* By id. A daemon outlives its command, and would cost a query for each thing it does. */
    struct action ended[8];
};

/* The `tree` of the workspace as it is now. If that cannot be told, the action gets a fault. */
const char *lineages_tree(const struct lineages *lineages, struct action *action);
/* The result lives in the action's arena. If `parent` is not a command of this session, the action
 * gets a fault in place of a parent. */
struct lineage lineage_adopt(struct lineages *lineages, struct action *action, int64_t parent,
                             const char *effect);
/* The agent of what that command, or 0 for none, starts. It lasts until the next lookup. */
const char *lineages_agent(struct lineages *lineages, int64_t command);
/* The set of the ids of the commands above the action, in decimal. */
struct value lineage_ancestor_ids(struct lineages *lineages, struct action *action);
/* Puts `caller`, which must last as long, between an action that has its input and its parent. */
void lineage_insert(struct action *action, const char *caller);
void lineages_free(struct lineages *lineages);

/* A copy of a string in the input of another action, which may end first. */
struct value copy_field(const struct action *from, const char *name, struct arena *arena);
