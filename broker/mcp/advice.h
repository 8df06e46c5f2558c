/* What the operator has to do about MCP servers, gathered for the end of the session. */
#pragma once

#include "broker/config/config.h"

enum {
    MOST_ADVICE = 10
};

/* All zeroes is empty. */
struct advice {
    struct remarks {
        const char *items[MOST_ADVICE];
        size_t count;
        bool more;
    } unpermitted, changed;
    struct arena arena;
};

/* A rule, on one line, that allows the server's calls: if `field` is not NULL, those in which it
 * has that value. NULL if a name is not fit to be pasted. */
const char *advice_permit(const char *server, const char *field, const char *value,
                          struct arena *arena);

void advice_note_unpermitted(struct advice *advice, const char *server);
void advice_note_changed(struct advice *advice, const char *server, const char *tool);
/* On stderr. It also frees. */
void advice_give(struct advice *advice, const struct config *config,
                 const struct workspace *workspace);
/* A `permit` for one of a framework's own tools, or NULL if its name is not plain. */
const char *advice_tool_permit(const char *tool, struct arena *arena);
