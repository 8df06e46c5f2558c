#include "broker/config/settings.h"

#include "broker/agents/profile.h"
#include "broker/config/keys/isolation.h"
#include "broker/config/keys/limits.h"
#include "broker/config/keys/network.h"
#include "broker/config/keys/secrets.h"
#include "broker/config/keys/servers.h"

static const char *escape_wildcards(const char *path, struct arena *arena)
{
    char *escaped = arena_new(arena, char, 2 * strlen(path) + 1);
    for (char *out = escaped; *path; *out++ = *path++) {
        if (strchr("*?[\\", *path))
            *out++ = '\\';
    }
    return escaped;
}

static const char *as_pattern(const struct parser *parser, const struct node *node)
{
    struct parser literal = *parser;
    literal.bases.folder = escape_wildcards(parser->bases.folder, parser->arena);
    literal.bases.home = escape_wildcards(parser->bases.home, parser->arena);
    return as_path(&literal, node);
}

static bool read_link_hosts(const struct parser *parser, const struct node *node)
{
    return read_destinations(parser, node, &parser->settings->network.link_hosts);
}

static bool read_agent(const struct parser *parser, const struct node *node)
{
    if (!check_type(parser, node, JSON_STRING))
        return false;
    const struct agent_profile *profile =
        agent_profile_named(json_string_value(node->value), parser->err);
    if (profile)
        parser->settings->agents |= 1U << (profile - agent_profiles);
    return profile || json_blame(parser->file, node->place, parser->err);
}

static bool read_agents(const struct parser *parser, const struct node *node)
{
    return read_each(parser, node, read_agent);
}

static const struct key sanitize_keys[] = {
    {"hosts", JSON_ARRAY, "[\"img.shields.io\"]", read_link_hosts},
    {0},
};

static bool read_approval_timeout(const struct parser *parser, const struct node *node)
{
    return read_timeout(parser, node, &parser->settings->approval_timeout);
}

static const struct key approval_keys[] = {
    {"timeout", ANY_TYPE, "\"10m\"", read_approval_timeout},
    {0},
};

static const struct key env_keys[] = {
    {"pass", JSON_ARRAY, "[\"EDITOR\"]", read_list, as_variable, INTO(env_pass)},
    {"set", JSON_OBJECT, "{\"CI\": \"1\"}", read_list, as_assignment, INTO(env_set)},
    {0},
};

static const struct key files_keys[] = {
    {"read", JSON_ARRAY, "[\"~/data\"]", read_list, as_path, INTO(files_read)},
    {"write", JSON_ARRAY, "[\"~/output\"]", read_list, as_path, INTO(files_write)},
    {"hide", JSON_ARRAY, "[\".env\"]", read_list, as_pattern, INTO(files_hide)},
    {"sockets", JSON_ARRAY, "[\"~/db.sock\"]", read_list, as_path, INTO(files_sockets)},
    {0},
};

/* packaging/weir.schema.json describes these keys to editors, and a test compares the two. */
static const struct key top_keys[] = {
    {"$schema", JSON_STRING, "\"/usr/share/weir/weir.schema.json\"", read_later},
    {"policy", JSON_ARRAY, "[\"policy.dw\"]", read_list, as_path, INTO(policy)},
    {"grammars", JSON_ARRAY, "[\"tools.json\"]", read_list, as_path, INTO(grammars)},
    {"history", JSON_STRING, "\"~/team/history.db\"", read_string, as_path, INTO(history)},
    {"image", JSON_STRING, "\"~/images/dev.tar\"", read_string, as_path, INTO(image)},
    {"isolation", JSON_STRING, "\"auto\"", read_isolation},
    {"agents", JSON_ARRAY, "[\"claude\"]", read_agents},
    {"env", JSON_OBJECT, "{\"pass\": [\"EDITOR\"]}", read_members, .members = env_keys},
    {"files", JSON_OBJECT, "{\"read\": [\"~/data\"]}", read_members, .members = files_keys},
    {"limits", JSON_OBJECT, "{\"memory\": \"8G\"}", read_members, .members = limits_keys},
    {"vm", JSON_OBJECT, "{\"accel\": \"tcg\"}", read_members, .members = vm_keys},
    {"network", JSON_OBJECT, "{\"publish\": [3000]}", read_members, .members = network_keys},
    {"secrets", ANY_TYPE, SECRETS_EXAMPLE, read_secrets},
    {"mcp", JSON_OBJECT, SERVERS_EXAMPLE, read_later},
    {"approval", JSON_OBJECT, "{\"timeout\": \"10m\"}", read_members, .members = approval_keys},
    {"sanitize", JSON_OBJECT, "{\"hosts\": [\"img.shields.io\"]}", read_members,
     .members = sanitize_keys},
    {0},
};

bool settings_parse(struct settings *settings, struct json_file *file, struct path_bases bases,
                    struct arena *arena, struct error *err)
{
    static const struct key whole_file = {"", JSON_OBJECT, "{\"policy\": [\"policy.dw\"]}",
                                          read_members, .members = top_keys};
    *settings = (struct settings){0};
    cleanup_json json_t *top = json_parse_file(file->name, file->text, err);
    /* An excerpt for any other key could reach as far as a proxy's password. */
    const char *proxy =
        json_string_value(json_object_get(json_object_get(top, "network"), "proxy"));
    file->unquoted = (proxy && strchr(proxy, '@')) || servers_may_hold_credential(top);
    struct parser parser = {settings, file, bases, arena, err, settings};
    if (top && check_servers_key(&parser, top) &&
        read_node(&parser, &(struct node){.key = &whole_file, .value = top}) &&
        check_secrets_stay_outside(&parser, NULL, settings->env_set, settings->env_pass) &&
        check_local_ports(&parser) && read_servers(&parser, top))
        return true;
    settings->unquotable |= file->unquoted;
    return false;
}
