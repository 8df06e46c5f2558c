/* A file such as .mcp.json, which lists servers for MCP clients, and anyone may have written. */
#pragma once

#include "broker/config/json.h"
#include "broker/workspace.h"
#include "common/messages/network.h"

struct client_format {
    const char *name; /* from the workspace's root */
    const char *key;  /* of the servers */
    enum {
        CLIENT_JSON,
        CLIENT_COMMENTED_JSON,
        CLIENT_TOML,
    } syntax;
};

/* Of .mcp.json. */
extern const struct client_format usual_client_format;

/* Set `format`, and zero the rest. */
struct client_file {
    const struct client_format *format;
    const char *path; /* resolved, in the workspace */
    size_t size;
    json_t *top;
    json_t *entries; /* an object in `top`, or NULL. Its members may be anything */
};

/* A workspace without the file has no entries. Errors quote nothing of it. */
bool client_file_read(struct client_file *file, const struct workspace *workspace,
                      struct arena *arena, struct error *err) MUST_CHECK;
bool client_file_parse(struct client_file *file, struct span text, struct error *err) MUST_CHECK;
void client_file_free(struct client_file *file);
#define cleanup_client_file CLEANUP(client_file_free)

/* An entry that runs `weir mcp proxy SERVER`. */
json_t *client_entry_for(const char *server);
/* The NAME of an entry that runs `weir mcp proxy NAME`, or else NULL. */
const char *client_entry_proxied(const json_t *entry);

/* Sets `text` to the file with each configured server as `weir mcp proxy NAME`, in as many bytes as
 * before if they suffice. It stays empty if that changes nothing. Sets `notice` to what the user
 * should know of the other entries. */
void client_file_wrap(struct client_file *file, const struct network_settings *network,
                      struct buffer *text, struct buffer *notice);
