/* What the subcommands that start a session have in common. */
#pragma once

#include "broker/cli/cli.h"
#include "broker/config/config.h"

struct start {
    struct config_flags flags;
    const char *folder; /* --workspace */
    const char *agent;
    bool review;
};

/* A table that fills `start`. */
const struct cli_option *start_options(struct start *start, struct arena *arena);
/* An entry for the commands that take it. */
#define START_REVIEW_OPTION(start)                                                    \
    {                                                                                 \
        "review", NULL, "Work on a copy of the workspace, to diff, apply or discard", \
            .flag = &(start).review                                                   \
    }
/* MCP clients often start their servers in / or in home. There, the workspace is that of the file
 * `config`. It and `folder` may be NULL. */
bool start_find_workspace(struct workspace *workspace, const char *folder, const char *config,
                          struct arena *arena, struct error *err) MUST_CHECK;
/* As workspace_find_surroundings, also from a folder that has been removed, as a worktree is. */
bool start_find_sessions(struct workspace *place, struct arena *arena,
                         struct error *err) MUST_CHECK;
/* For a reader: the path of the history that `flags` name, or else of the workspace's. */
const char *start_find_history(const struct config_flags *flags, const char *folder,
                               struct arena *arena, struct error *err);
/* The same, also if nothing has run there yet. */
const char *start_name_history(const struct config_flags *flags, const char *folder,
                               struct arena *arena, struct error *err);
bool start_has_settings(const char *folder, struct arena *arena);
/* For a workspace without a weir.json: the nearest folder around it that has one, or NULL. */
const char *start_find_outer_settings(const struct workspace *workspace, struct arena *arena);
bool start_is_inside_session(void);
/* Loads the configuration, and gives `agent` its default. */
bool start_load(struct start *start, const struct workspace *workspace, struct config *config,
                struct arena *arena, struct error *err) MUST_CHECK;
