#include "broker/agents/profile.h"

#include "broker/config/json.h"
#include "common/embed.h"

EMBED_FILE(claude_data, "broker/agents/data/claude.json")
EMBED_FILE(claude_rules, "broker/agents/data/claude.dw")
EMBED_FILE(codex_data, "broker/agents/data/codex.json")
EMBED_FILE(codex_rules, "broker/agents/data/codex.dw")
EMBED_FILE(gemini_data, "broker/agents/data/gemini.json")
EMBED_FILE(gemini_rules, "broker/agents/data/gemini.dw")

static const struct client_format codex_format = {".codex/config.toml", "mcp_servers", CLIENT_TOML};
static const struct client_format gemini_format = {".gemini/settings.json", "mcpServers",
                                                   CLIENT_COMMENTED_JSON};

const struct agent_profile agent_profiles[AGENT_COUNT] = {
    {"claude", "Claude Code", &usual_client_format, ".claude.json", ".claude", claude_data,
     claude_rules},
    {"codex", "Codex", &codex_format, ".codex/config.toml", ".codex", codex_data, codex_rules},
    {"gemini", "Gemini CLI", &gemini_format, ".gemini/settings.json", ".gemini", gemini_data,
     gemini_rules},
};

const struct agent_profile *agent_profile_named(const char *name, struct error *err)
{
    for (size_t i = 0; i < AGENT_COUNT; i++) {
        if (string_equal(name, agent_profiles[i].name))
            return &agent_profiles[i];
    }
    error_set(err, "the agents that Weir can set up are");
    for (size_t i = 0; i < AGENT_COUNT; i++)
        error_append(err, "%s %s",
                     !i                    ? ""
                     : i + 1 < AGENT_COUNT ? ","
                                           : " and",
                     agent_profiles[i].name);
    return NULL;
}

json_t *agent_profile_load(const struct agent_profile *profile)
{
    return json_loads(profile->data().data, 0, NULL);
}

const struct agent_profile *agent_whose_key_strays(const char *variable, const char *host)
{
    for (size_t i = 0; i < AGENT_COUNT; i++) {
        cleanup_json json_t *data = agent_profile_load(&agent_profiles[i]);
        const json_t *key = json_object_get(json_object_get(data, "keys"), variable);
        const char *own = json_string_value(json_array_get(json_object_get(key, "hosts"), 0));
        if (own && !string_equal(own, host))
            return &agent_profiles[i];
    }
    return NULL;
}
