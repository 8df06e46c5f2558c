/* TOML, in which Codex keeps its settings, as JSON values. */
#pragma once

#include "broker/config/json.h"
#include "common/buffer.h"

/* Reads TOML 1.0 and 1.1, and lets a table be opened twice. Dates and times become strings, as do
 * inf and nan. An error starts with "name:line: " and quotes nothing. */
json_t *toml_parse(const char *name, struct span text, struct error *err);

/* Writes each member of `table` on a line. A null becomes an empty string. */
void toml_write(struct buffer *out, json_t *table);
