/* The files that the words of a local MCP server's command name, as they are on the host now. */
#pragma once

#include "broker/config/config.h"
#include "broker/view/view.h"

struct named_file {
    size_t word;
    size_t offset;    /* of the name in the word, as in --config=FILE */
    const char *path; /* absolute, and leads to a regular file. It may have links in it */
};

struct named_files {
    struct named_file *items;
    size_t count;
};

/* A view with no mounts, which can alter what the session's sandboxes write. `but` is a server
 * whose own files do not count, or NULL. Free it with view_free. */
struct view view_of_writers(const struct workspace *workspace, const struct config *config,
                            const struct server_launch *but, struct arena *arena);

/* Each takes that view, without the server's own files. */
const char *server_folder(const struct view *writers, const struct server_launch *launch);
const char *server_search_path(const struct view *writers, const struct server_launch *launch);
/* The program comes first, if it is found. */
struct named_files server_files(const struct view *writers, const struct server_launch *launch);
/* Fails if a server that is kept apart would run or read what another sandbox can change, or names
 * a folder of the workspace. One that was given no workspace must spell such a file as a path. */
bool server_check_apart(const struct view *writers, const char *name,
                        const struct server_launch *launch, struct error *err) MUST_CHECK;

/* The value of PATH that those settings give a sandbox. */
const char *search_path_of(struct string_list env_set);
