/* What a sandbox has at one of the host's paths, and the setting that would change that. */
#pragma once

#include "broker/config/config.h"
#include "broker/view/view.h"

struct explanation {
    bool is_lacking; /* a program in the sandbox cannot use the host's file at all */
    const char *text;
};

/* `view` is finished, and `path` is absolute. The text lives in the view's arena. */
struct explanation view_explain(const struct view *view, const struct config *config,
                                const char *path);

/* What the "#!" line of an executable file names, if that is absolute, or NULL. */
const char *interpreter_of(const char *path, struct arena *arena);
