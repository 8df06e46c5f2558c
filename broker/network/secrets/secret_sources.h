/* Keeps the sandbox from choosing what a secret's source reads or runs on the host. */
#pragma once

#include "broker/config/config.h"
#include "broker/view/view.h"

/* Fails if `path` leads through a link that a sandbox could have made. */
bool source_check_file(const struct view *view, const char *path, struct error *err) MUST_CHECK;
/* With that check, which no later change can overtake. */
bool source_read_file(const struct view *view, const char *path, struct buffer *out,
                      struct error *err) MUST_CHECK;

/* Where a command runs. */
struct command_place {
    const struct view *view;
    const char *folder;
    const char *path; /* its PATH */
};

/* Fails if a word of the command names something that the sandbox can alter. */
bool source_check_command(const struct view *view, const struct secret_source *source,
                          struct command_place *place, struct error *err) MUST_CHECK;
/* Weir's own, less each variable that names something the sandbox can alter, as PYTHONPATH may. */
char **source_environment(struct command_place place, struct arena *arena);
