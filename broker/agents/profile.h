/* What Weir knows of each coding agent, which is data: data/NAME.json and data/NAME.dw. */
#pragma once

#include "broker/config/json.h"
#include "broker/mcp/client_file.h"

enum {
    AGENT_COUNT = 3
};

struct agent_profile {
    const char *name; /* of its program too */
    const char *title;
    const struct client_format *servers; /* of a project; the user's are in the same format */
    const char *users_servers;           /* from home */
    const char *folder;                  /* in a project, of the settings that it obeys */
    struct span (*data)(void);
    struct span (*rules)(void);
};

extern const struct agent_profile agent_profiles[AGENT_COUNT];

/* The error lists the names. */
const struct agent_profile *agent_profile_named(const char *name, struct error *err);

/* Its members:
 *   keys       secrets for weir.json, of which it needs one; the usual one comes first
 *   env        variables for the sandbox
 *   installed  folders in home where its own installers put it
 *   state      where the sandbox has the folder that is kept for the workspace
 *   seeds      files that this folder starts with, by name
 *   settings   files that the sandbox cannot change, by path
 * A file is given as JSON, and written as TOML if its name says so. In `settings`, "$HOOK" stands
 * for the command `weir hook`, "$SECONDS" and "$MILLISECONDS" for a time in which that has ended,
 * and "$SERVERS" for an object with each MCP server's `weir mcp proxy`, and the members of
 * `server`. */
json_t *agent_profile_load(const struct agent_profile *profile);
/* The agent whose key `variable` holds, if `host` is not its model's. Else NULL. */
const struct agent_profile *agent_whose_key_strays(const char *variable, const char *host);
