/* The servers that `weir init` takes from .mcp.json and its like. */
#pragma once

#include <jansson.h>

#include "broker/init/needs.h"
#include "broker/mcp/client_file.h"

struct import {
    json_t *servers; /* "mcp" and "secrets" of weir.json */
    json_t *secrets;
    json_t *places;       /* for each of `servers`, the name of the file that it came from */
    json_t *reserved;     /* those of `secrets` that the agent would lose if a server named them */
    json_t *present;      /* the servers that weir.json has already, or NULL */
    string_vec sources;   /* those names, each once */
    struct buffer report; /* printable */
    bool has_projects;    /* some are from the project's files, which anyone may have written */
};

/* `settings` is the weir.json that is to be added to, or NULL. */
struct import import_start(json_t *settings);
bool import_has(const struct import *import, const char *server);

/* Adds the registries that they are fetched from to `needs`, and a note for each one left out. */
void import_find(struct import *import, const struct client_format *format, struct needs *needs);
/* The same, from the members of "mcpServers". */
void import_entries(struct import *import, json_t *entries, const struct client_format *format,
                    const char *place, struct needs *needs);
void import_free(struct import *import);
#define cleanup_import CLEANUP(import_free)

/* As those of needs.h. */
void import_add_rules(const struct import *import, struct buffer *policy);
void import_add_settings(const struct import *import, struct buffer *json);
void import_describe(const struct import *import, struct buffer *out);
