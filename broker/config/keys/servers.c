#include "broker/config/keys/servers.h"

#include "broker/command/redact.h"
#include "broker/config/keys/remote.h"
#include "broker/config/keys/secrets.h"

enum {
    MAX_NAME = 64,
    DEFAULT_TIMEOUT = 5 * 60,
};

#define COMMAND_EXAMPLE "[\"npx\", \"-y\", \"some-server\"]"

struct entry {
    struct mcp_server server;
    struct server_launch launch;
};

/* Of "mcp" itself. */
static const char *const foreign_keys[] = {"mcpServers", "servers", "mcp_servers", NULL};

/* What other programs call the parts of an entry. */
static const struct {
    const char *key;
    const char *advice;
} foreign_parts[] = {
    {"args", "put the arguments in \"command\", after the program: " COMMAND_EXAMPLE},
    {"type", "remove it, since \"command\" or \"url\" says which kind it is"},
    {"transport", "remove it, since \"command\" or \"url\" says which kind it is"},
    {"cwd",
     "remove it: a server starts in this file's folder, and \"workspace\" says what it sees"},
    {"serverUrl", "write \"url\""},
    {"httpUrl", "write \"url\""},
};

bool is_server_name(const char *name)
{
    return *name && !strchr("-.", *name) && strlen(name) <= MAX_NAME && has_only(name, "-_.");
}

bool servers_may_hold_credential(json_t *top)
{
    for (size_t i = 0; i < COUNT_OF(foreign_keys); i++) {
        json_t *servers = json_object_get(top, foreign_keys[i] ?: "mcp");
        cleanup_free char *text = servers ? json_dumps(servers, JSON_ENCODE_ANY) : NULL;
        if (text && holds_credential(text))
            return true;
    }
    return false;
}

static bool reject_foreign(const struct parser *parser, const struct json_place *place)
{
    return fail_at(parser->file, place, parser->err,
                   "Weir has no \"%s\"; list the servers directly in \"mcp\", as in \"mcp\": "
                   "{\"NAME\": {\"command\": " COMMAND_EXAMPLE
                   "}}. `weir init` imports a .mcp.json",
                   place->key);
}

bool check_servers_key(const struct parser *parser, json_t *top)
{
    for (const char *const *key = foreign_keys; *key; key++) {
        if (json_object_get(top, *key))
            return reject_foreign(parser, &(struct json_place){NULL, *key});
    }
    return true;
}

static const char *as_word(const struct parser *parser, const struct node *node)
{
    const char *word = json_string_value(node->value);
    if (starts_with(word, "~/"))
        return settings_expand_path(parser->bases, word, parser->arena);
    return arena_string(parser->arena, word);
}

static bool read_command(const struct parser *parser, const struct node *node)
{
    const char *program = json_string_value(json_array_get(node->value, 0));
    if (json_is_string(node->value) || (node_size(node) == 1 && program && strchr(program, ' ') &&
                                        *program != '/' && *program != '.' && *program != '~'))
        return reject(parser, node,
                      "\"%s\" must be a list with one string for each word, since no shell splits "
                      "it; for example " COMMAND_EXAMPLE,
                      node->name);
    struct key key = *node->key;
    key.type = JSON_ARRAY;
    key.read = read_list;
    return read_node(parser, &(struct node){&key, node->name, node->place, node->value}) &&
           ((program && *program) ||
            reject(parser, node, "\"%s\" must start with a program, as in " COMMAND_EXAMPLE,
                   node->name));
}

static bool read_env(const struct parser *parser, const struct node *node)
{
    const char *name;
    json_t *value;
    json_object_foreach (node->value, name, value) {
        if (!json_is_string(value) || string_equal(name, "pass") || string_equal(name, "set"))
            continue;
        return reject_unquoted(
            parser, &(struct json_place){node->place, name},
            "variables do not go directly in \"%s\"; write \"set\": {\"%.100s\": "
            "\"...\"} there, or \"pass\": [\"%.100s\"] for Weir's own value. A "
            "credential belongs in \"secrets\"",
            node->name, name, name);
    }
    return read_members(parser, node);
}

static bool add_secret(const struct parser *parser, const struct node *node)
{
    struct entry *entry = parser->record;
    if (!check_type(parser, node, JSON_STRING))
        return false;
    const struct secret_rule *rule =
        find_secret(parser, node->place, span_of(json_string_value(node->value)));
    if (rule)
        entry->server.secrets |= 1ULL << (rule - parser->settings->network.secrets.items);
    return rule;
}

static bool read_secret_names(const struct parser *parser, const struct node *node)
{
    if (json_is_array(node->value))
        return read_each(parser, node, add_secret);
    return reject_unquoted(parser, node->place,
                           "\"%s\" must be a list of names, as in [\"API_TOKEN\"]; define each in "
                           "the \"secrets\" at the top of the file",
                           node->name);
}

static bool read_workspace(const struct parser *parser, const struct node *node)
{
    static const char *const words[] = {
        [WORKSPACE_WRITE] = "write", [WORKSPACE_READ] = "read", [WORKSPACE_NONE] = "none"};
    for (size_t access = 0; access < COUNT_OF(words); access++) {
        ((struct entry *)parser->record)->launch.workspace = access;
        if (string_equal(json_string_value(node->value), words[access]))
            return true;
    }
    return reject(parser, node, "\"%s\" must be \"write\", \"read\" or \"none\"", node->name);
}

static bool read_server_timeout(const struct parser *parser, const struct node *node)
{
    return read_timeout(parser, node, &((struct entry *)parser->record)->server.timeout);
}

#define OF_LAUNCH(member) offsetof(struct entry, launch.member)

static const struct key env_keys[] = {
    {"pass", JSON_ARRAY, "[\"AWS_REGION\"]", read_list, as_variable, OF_LAUNCH(env_pass)},
    {"set", JSON_OBJECT, "{\"DEBUG\": \"1\"}", read_list, as_assignment, OF_LAUNCH(env_set)},
    {0},
};

static const struct key files_keys[] = {
    {"read", JSON_ARRAY, "[\"~/data\"]", read_list, as_path, OF_LAUNCH(files_read)},
    {"write", JSON_ARRAY, "[\"~/notes\"]", read_list, as_path, OF_LAUNCH(files_write)},
    {"sockets", JSON_ARRAY, "[\"~/db.sock\"]", read_list, as_path, OF_LAUNCH(files_sockets)},
    {0},
};

static const struct key entry_keys[] = {
    {"command", ANY_TYPE, COMMAND_EXAMPLE, read_command, as_word, OF_LAUNCH(command)},
    {"env", JSON_OBJECT, "{\"pass\": [\"AWS_REGION\"]}", read_env, .members = env_keys},
    {"files", JSON_OBJECT, "{\"read\": [\"~/data\"]}", read_members, .members = files_keys},
    {"workspace", JSON_STRING, "\"read\"", read_workspace},
    {"url", JSON_STRING, "\"https://docs.example.com/mcp\"", read_later},
    {"headers", JSON_OBJECT, "{\"Authorization\": \"Bearer ${API_TOKEN}\"}", read_later},
    {"secrets", ANY_TYPE, "[\"API_TOKEN\"]", read_secret_names},
    {"timeout", ANY_TYPE, "\"10m\"", read_server_timeout},
    {0},
};

static bool check_not_foreign(const struct parser *parser, const struct node *node)
{
    if (string_is_among(node->place->key, foreign_keys) &&
        json_is_object(json_object_iter_value(json_object_iter(node->value))) &&
        !json_object_get(node->value, "command") && !json_object_get(node->value, "url"))
        return reject_foreign(parser, node->place);
    for (size_t i = 0; i < COUNT_OF(foreign_parts); i++) {
        const struct json_place place = {node->place, foreign_parts[i].key};
        if (json_object_get(node->value, place.key))
            return fail_at(parser->file, &place, parser->err, "Weir has no \"%s\" in \"%s\"; %s",
                           place.key, node->name, foreign_parts[i].advice);
    }
    return true;
}

static bool check_kind(const struct parser *parser, const struct node *node)
{
    bool local = json_object_get(node->value, "command");
    if (local == (json_object_get(node->value, "url") != NULL))
        return reject(parser, node,
                      "\"%s\" needs exactly one of \"command\", for a server that Weir starts, and "
                      "\"url\", for a remote one",
                      node->name);
    const char *const *unfit = local ? (const char *[]){"headers", NULL}
                                     : (const char *[]){"env", "files", "workspace", NULL};
    for (; *unfit; unfit++) {
        if (json_object_get(node->value, *unfit))
            return fail_at(parser->file, (&(struct json_place){node->place, *unfit}), parser->err,
                           "only a server with a \"%s\" has \"%s\"; remove it",
                           local ? "url" : "command", *unfit);
    }
    return true;
}

static bool finish_local(const struct parser *parser, const struct node *node, struct entry *entry)
{
    struct server_launch *launch = &entry->launch;
    bool holds_more = entry->server.secrets || launch->env_pass.count || launch->files_read.count ||
                      launch->files_write.count || launch->files_sockets.count;
    launch->kept_apart = holds_more && !json_object_get(node->value, "workspace");
    if (launch->kept_apart)
        launch->workspace = WORKSPACE_NONE;
    return check_secrets_stay_outside(parser, node->place, launch->env_set, launch->env_pass);
}

static bool add_server(const struct parser *parser, const struct node *item)
{
    const char *name = arena_string(parser->arena, item->place->key);
    if (!is_server_name(name))
        return reject(parser, item, SERVER_NAME_RULE);
    struct entry entry = {
        {name, "", {""}, "", .timeout = DEFAULT_TIMEOUT},
        {.folder = parser->bases.folder},
    };
    struct parser inner = *parser;
    inner.record = &entry;
    const struct key key = {name, JSON_OBJECT, "{\"command\": " COMMAND_EXAMPLE "}", read_members,
                            .members = entry_keys};
    struct node node = {&key, arena_printf(parser->arena, "mcp.%s", name), item->place,
                        item->value};
    if (!check_not_foreign(parser, &node) || !read_node(&inner, &node) ||
        !check_kind(parser, &node) ||
        !(entry.launch.command.count ? finish_local(parser, &node, &entry)
                                     : read_remote(parser, &node, &entry.server)))
        return false;
    struct settings *settings = parser->settings;
    settings->launches[settings->network.servers.count] = entry.launch;
    settings->network.servers.items[settings->network.servers.count++] = entry.server;
    return true;
}

static void share_out_secrets(struct settings *settings)
{
    struct network_settings *network = &settings->network;
    uint64_t taken = settings->secrets_with_agent_key;
    VEC_EACH (server, &network->servers)
        taken |= server->secrets;
    for (size_t i = 0; i < network->secrets.count; i++)
        network->own_secrets |= 1ULL << i & ~taken;
}

bool read_servers(const struct parser *parser, json_t *top)
{
    const struct node node = {NULL, "mcp", &(struct json_place){.key = "mcp"},
                              json_object_get(top, "mcp")};
    struct settings *settings = parser->settings;
    size_t count = node_size(&node);
    if (count > MAX_SERVERS)
        return reject(parser, &node, "\"mcp\" has more than the limit of %d servers", MAX_SERVERS);
    settings->network.servers.items = arena_new(parser->arena, struct mcp_server, count);
    settings->launches = arena_new(parser->arena, struct server_launch, count);
    if (!read_each(parser, &node, add_server))
        return false;
    share_out_secrets(settings);
    return true;
}
