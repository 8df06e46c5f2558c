/* Turns an entry of .mcp.json into one of weir.json. It reads only Weir's own environment. */
#pragma once

#include <jansson.h>

#include "broker/init/needs.h"

/* Set all but `advice`, which gets printable lines for the user. Free that. */
struct conversion {
    const char *name;       /* a valid one */
    json_t *secrets;        /* of weir.json, which are added to */
    const json_t *reserved; /* those of them that no server may share, or NULL */
    const struct workspace *workspace;
    struct arena *arena;
    string_vec advice;
};

/* Neither the result nor an error has a credential that could be recognised. The result may still
 * be one that weir.json does not accept. */
json_t *entry_convert(struct conversion *conversion, json_t *entry, struct error *err);
