#include "broker/init/agents.h"

#include "broker/agents/profile.h"
#include "common/embed.h"
#include "common/file.h"
#include "common/path.h"

EMBED_FILE(tools_rule, "broker/init/data/tools.dw")

enum {
    MAX_USERS_FILE_BYTES = 64 << 20 /* Claude Code keeps much else there */
};

// NOLINTBEGIN(bugprone-macro-parentheses): `profile` is a declarator
#define EACH_AGENT(profile, agents)                            \
    for (const struct agent_profile *profile = agent_profiles; \
         profile < agent_profiles + AGENT_COUNT; profile++)    \
        if ((agents) >> (profile - agent_profiles) & 1)
// NOLINTEND(bugprone-macro-parentheses)

bool agents_parse(struct string_list names, unsigned *agents, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    *agents = 0;
    for (size_t i = 0; i < names.count; i++) {
        for (char *rest = arena_string(&arena, names.items[i]); rest;) {
            const char *name = strsep(&rest, ",");
            const struct agent_profile *profile = agent_profile_named(name, err);
            if (!profile)
                return fail_within(err, "--agent %s", name);
            *agents |= 1U << (profile - agent_profiles);
        }
    }
    return true;
}

static bool is_set(const char *variable)
{
    return *(getenv(variable) ?: "");
}

/* Keeps one that is configured, or else takes the first that is set, or else the first. */
static void add_key(const struct agent_profile *profile, struct import *import, struct needs *needs)
{
    cleanup_json json_t *data = agent_profile_load(profile);
    json_t *keys = json_object_get(data, "keys"), *secret;
    const char *name, *chosen = NULL;
    json_object_foreach (keys, name, secret) {
        if (json_object_get(import->secrets, name))
            return;
        if (!chosen || (!is_set(chosen) && is_set(name)))
            chosen = name;
    }
    json_object_set(import->secrets, chosen, json_object_get(keys, chosen));
    needs_note(needs, "%s gets a placeholder for your $%s%s.", profile->title, chosen,
               is_set(chosen) ? ""
                              : ", which you must set.\n  For a subscription instead of a key, see "
                                "docs/reference/agents.md");
}

/* Claude Code also keeps servers there that the user has for one project. */
static json_t *users_servers(const struct agent_profile *profile, const struct needs *needs)
{
    const struct client_format format = {profile->users_servers, profile->servers->key,
                                         profile->servers->syntax};
    cleanup_client_file struct client_file file = {&format};
    cleanup_buffer struct buffer text = {0};
    struct error ignored;
    json_t *servers = json_object();
    if (!file_read(AT_FDCWD, path_absolute(needs->arena, needs->workspace->home, format.name),
                   MAX_USERS_FILE_BYTES, &text, &ignored) ||
        !client_file_parse(&file, buffer_span(&text), &ignored))
        return servers;
    json_t *project =
        json_object_get(json_object_get(file.top, "projects"), needs->workspace->root);
    json_object_update(servers, file.entries);
    json_object_update(servers, json_object_get(project, format.key));
    return servers;
}

static void add_users_servers(const struct agent_profile *profile, bool wanted,
                              struct import *import, struct needs *needs)
{
    cleanup_json json_t *servers = users_servers(profile, needs);
    const char *place = arena_printf(needs->arena, "~/%s", profile->users_servers), *name;
    json_t *entry;
    if (wanted) {
        import_entries(import, servers, profile->servers, place, needs);
        return;
    }
    json_object_foreach (servers, name, entry) {
        if (!import_has(import, name))
            needs_note(
                needs,
                "Not imported: your own MCP servers in %s, since others may use weir.json too.\n"
                "  To add them: weir init --agent %s --user-servers",
                place, profile->name);
    }
}

void agents_import(unsigned agents, bool with_users, struct import *import, struct needs *needs)
{
    /* Keys come first, so that no server is accepted which would be handed one. */
    EACH_AGENT (profile, agents)
        add_key(profile, import, needs);
    import->reserved = json_copy(import->secrets);
    import_find(import, &usual_client_format, needs);
    EACH_AGENT (profile, agents) {
        if (profile->servers != &usual_client_format)
            import_find(import, profile->servers, needs);
    }
    EACH_AGENT (profile, agents)
        add_users_servers(profile, with_users, import, needs);
}

static bool has_rule(const struct policy *policy, struct span id)
{
    for (size_t i = 0; policy && policy_rule_at(policy, i); i++) {
        if (span_is(id, policy_rule_at(policy, i)->id))
            return true;
    }
    return false;
}

/* The first one's id stands for them all. */
static void add_missing(struct span rules, const struct policy *present, struct buffer *policy)
{
    const char *id = strstr(rules.data, "@id(\"") + strlen("@id(\"");
    if (!has_rule(present, (struct span){id, strcspn(id, "\"")}))
        buffer_add(policy, rules.data, rules.size);
}

/* A permit for every tool would undo a policy's own choice among them. */
static bool chooses_tools(const struct policy *present)
{
    return present && policy_may_permit(present, "tool:call");
}

void agents_note_tools(const struct policy *present, struct needs *needs)
{
    if (chooses_tools(present) && !has_rule(present, SPAN("allow-tools")) &&
        !has_rule(present, SPAN("default-allow-tools")))
        needs_note(needs,
                   "Your policy has its own permits for tool:call, so none was added. The "
                   "agent can use\n  only the tools that they cover; see docs/reference/hooks.md.");
}

void agents_add_rules(unsigned agents, const struct policy *present, struct buffer *policy)
{
    if (!chooses_tools(present))
        add_missing(tools_rule(), present, policy);
    EACH_AGENT (profile, agents)
        add_missing(profile->rules(), present, policy);
}

void agents_add_settings(unsigned agents, struct buffer *json)
{
    const char *lead = ",\n  \"agents\": [";
    EACH_AGENT (profile, agents) {
        buffer_printf(json, "%s\"%s\"", lead, profile->name);
        lead = ", ";
    }
    buffer_add_string(json, agents ? "]" : "");
}

void agents_add_commands(unsigned agents, struct buffer *out)
{
    EACH_AGENT (profile, agents)
        buffer_printf(out, "  weir run -- %s\n", profile->name);
}
