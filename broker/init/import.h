/* The servers that `weir init` takes from the project's .mcp.json. */
#pragma once

#include <jansson.h>

#include "broker/init/needs.h"

/* All zeroes is empty. */
struct import {
    json_t *servers; /* "mcp" and "secrets" of weir.json */
    json_t *secrets;
    struct buffer report; /* printable */
};

/* Adds the registries that they are fetched from to `needs`, and a note for each one left out. */
void import_find(struct import *import, struct needs *needs);
/* The same, from the members of "mcpServers". */
void import_entries(struct import *import, json_t *entries, struct needs *needs);
void import_free(struct import *import);
#define cleanup_import CLEANUP(import_free)

/* As those of needs.h. */
void import_add_rules(const struct import *import, struct buffer *policy);
void import_add_settings(const struct import *import, struct buffer *json);
void import_describe(const struct import *import, struct buffer *out);
