/* The coding agents that `weir init` sets up. `agents` has a bit for each of agent_profiles. */
#pragma once

#include "broker/init/import.h"
#include "policy-lang/policy.h"

/* Of --agent, each of which may be several names with commas between. */
bool agents_parse(struct string_list names, unsigned *agents, struct error *err) MUST_CHECK;

/* Adds their keys, and the MCP servers of .mcp.json and of their own files, to `import`. The user's
 * own servers are only named in a note, unless `with_users`. */
void agents_import(unsigned agents, bool with_users, struct import *import, struct needs *needs);

/* As those of needs.h. The permit for `tool:call` comes even with no agent. It leaves out the rules
 * whose ids `present`, which may be NULL, has. */
void agents_add_rules(unsigned agents, const struct policy *present, struct buffer *policy);
void agents_add_settings(unsigned agents, struct buffer *json);
/* A line for each, with the command that starts it. */
void agents_add_commands(unsigned agents, struct buffer *out);
/* Says so if agents_add_rules leaves it to `present` which tools are permitted. */
void agents_note_tools(const struct policy *present, struct needs *needs);
