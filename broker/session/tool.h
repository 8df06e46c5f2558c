/* Turns a framework's call of one of its own tools into a `tool:call`. */
#pragma once

#include "broker/mcp/record.h"
#include "broker/session/decision/lineage.h"
#include "broker/workspace.h"

struct tool_call {
    int64_t parent; /* the command that reports it, or 0 */
    bool self_reported;
    const char *tool;
    struct span args;  /* JSON, or empty */
    const char *shell; /* the command line that it is to run, or "" */
    const char *file;  /* that it works on, as rules spell it, or "" */
};

/* For `file`: any path, taken from `base` if it is relative. Links are not followed. */
const char *tool_spell_file(const struct workspace *workspace, const char *base, const char *path,
                            struct arena *arena);

/* `censor` has the action's arena. Nothing of `call` is kept. */
void tool_describe(struct action *action, const struct tool_call *call, struct censor censor,
                   struct lineages *lineages);
/* Returns the output, and sets what is stored of it. `result` is a JSON object, or empty. */
struct value tool_describe_result(struct action *action, bool ok, struct span result,
                                  struct censor censor, const struct policy *policy);
