/* The ways in which Codex and Gemini CLI describe an MCP server. */
#pragma once

#include "broker/mcp/client_file.h"

/* Returns a copy of the entry, as .mcp.json would have it. */
json_t *entry_in_usual_form(json_t *entry, const struct client_format *format);
