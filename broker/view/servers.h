/* What MCP servers add to a layout: the agent's, a local server's own, or the relay's. The steps
 * are in the order of their use. */
#pragma once

#include "broker/config/config.h"
#include "broker/view/view.h"

#define OWN_PROGRAMS TRUST_FOLDER "/bin"

/* Before any grant: notes what the session's other sandboxes write, and checks that no server that
 * is kept apart depends on it. */
bool servers_begin(struct view *view, const struct config *config, struct error *err) MUST_CHECK;
/* Gives the agent this program, and a server the files that its command names. */
bool servers_grant(struct view *view, const struct config *config, struct error *err) MUST_CHECK;
/* Makes read-only the files that other sandboxes' commands name. */
bool servers_guard(struct view *view, const struct config *config, struct error *err) MUST_CHECK;
/* Shows .mcp.json, and each listed agent's own such file, read-only and in wrapped form, and tells
 * the user of their other entries. */
bool servers_wrap_client_files(struct view *view, const struct config *config,
                               struct error *err) MUST_CHECK;

/* Sets where and with which words a server or the relay starts. */
void servers_place_command(struct view *view, const struct config *config);
/* The sandbox's PATH, which would otherwise be `search`. */
const char *servers_search_path(const struct view *view, const struct config *config,
                                const char *search);
