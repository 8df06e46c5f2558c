/* Which arguments of which tools are mirrored in Mcp-Param headers, by `x-mcp-header`. */
#pragma once

#include "mcp-proxy/state.h"

enum {
    MAX_MIRRORS = 64 /* for one tool */
};

/* How the definition breaks the rules for `x-mcp-header`, or NULL. */
const char *mirrors_check(struct json definition);
void mirrors_learn(struct tool_list *tools, const char *name, struct json definition);
void mirrors_free(struct tool_list *tools);

struct mirrored {
    const char *header; /* what follows "Mcp-Param-" */
    struct json value;  /* may be absent */
};

/* For the params of a tools/call. Returns how many it found. */
size_t mirrors_find(const struct tool_list *tools, struct json params,
                    struct mirrored found[MAX_MIRRORS]);
