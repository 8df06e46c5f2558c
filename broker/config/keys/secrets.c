#include "broker/config/keys/secrets.h"

#include <ctype.h>

#include "broker/config/keys/network.h"
#include "common/text/digest.h"
#include "common/text/text.h"

enum {
    MIN_PLACEHOLDER = 12,
    MAX_PLACEHOLDER = 256,
    DEFAULT_TTL = 60,
};

#define SOURCES "\"env:NAME\", \"file:PATH\" or \"command:LINE\""

struct secret {
    struct secret_rule rule;
    struct secret_source source;
};

static const char *const aws_variables[] = {"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY",
                                            "AWS_SESSION_TOKEN", NULL};

static bool reject_inline(const struct parser *parser, const struct node *node)
{
    return reject(parser, node,
                  "a secret's value does not belong in this file, which the sandbox can read. Give "
                  "it an object with \"hosts\", and with \"from\" as " SOURCES);
}

static bool read_from(const struct parser *parser, const struct node *node)
{
    struct secret_source *source = &((struct secret *)parser->record)->source;
    const char *text = json_string_value(node->value);
    const char *where = strchrnul(text, ':');
    where += strspn(where, ": ");
    source->where = arena_string(parser->arena, where);
    if (starts_with(text, "env:")) {
        source->origin = SECRET_FROM_ENV;
        return is_variable_name(where) ||
               reject(parser, node, "\"env:\" takes a variable's name, with no $: \"env:TOKEN\"");
    }
    if (starts_with(text, "file:")) {
        source->origin = SECRET_FROM_FILE;
        source->where = settings_expand_path(parser->bases, where, parser->arena);
        return *where ? check_path(parser, node, where)
                      : reject(parser, node, "\"file:\" needs a path: \"file:~/.tokens/api\"");
    }
    if (starts_with(text, "command:")) {
        source->origin = SECRET_FROM_COMMAND;
        return *where ||
               reject(parser, node, "\"command:\" needs a command: \"command:gh auth token\"");
    }
    return reject(parser, node,
                  "\"%s\" must be " SOURCES ". The value itself does not belong in this file, "
                  "which the sandbox can read",
                  node->name);
}

static bool read_hosts(const struct parser *parser, const struct node *node)
{
    return read_destinations(parser, node, &((struct secret *)parser->record)->rule.hosts);
}

static bool read_ttl(const struct parser *parser, const struct node *node)
{
    int64_t ttl = ((struct secret *)parser->record)->source.ttl = duration_of(node->value);
    return (ttl >= 0 && ttl <= MAX_DURATION) ||
           reject(parser, node,
                  "\"%s\" must be a whole number of seconds, or like \"90s\", \"5m\" or \"1h\", "
                  "and at most 30 days",
                  node->name);
}

static bool read_type(const struct parser *parser, const struct node *node)
{
    const char *type = json_string_value(node->value);
    ((struct secret *)parser->record)->rule.aws = string_equal(type, "aws");
    return string_equal(type, "aws") || string_equal(type, "token") ||
           reject(parser, node, "\"%s\" must be \"token\" or \"aws\"", node->name);
}

bool is_transport_header(const char *name)
{
    static const char *const unfit[] = {"host",
                                        "content-length",
                                        "expect",
                                        "connection",
                                        "keep-alive",
                                        "proxy-authenticate",
                                        "proxy-authorization",
                                        "proxy-connection",
                                        "te",
                                        "trailer",
                                        "transfer-encoding",
                                        "upgrade",
                                        NULL};
    return string_is_among(name, unfit);
}

static const char *as_header(const struct parser *parser, const struct node *node)
{
    const char *name = text_recased(parser->arena, json_string_value(node->value), tolower);
    if (!is_http_token(span_of(name)))
        (void)reject(parser, node, "\"%s\" must be only a header's name, such as \"x-api-key\"",
                     node->name);
    else if (is_transport_header(name))
        (void)reject(parser, node,
                     "the header %s cannot carry a secret; name the one in which the service "
                     "expects it, such as \"x-api-key\"",
                     name);
    else
        return string_equal(name, "authorization") ? "" : name;
    return NULL;
}

static const char *as_parameter(const struct parser *parser, const struct node *node)
{
    const char *name = json_string_value(node->value);
    if (*name && has_only(name, "-._~$[]"))
        return arena_string(parser->arena, name);
    (void)reject(parser, node, "\"%s\" must be only a parameter's name, such as \"key\"",
                 node->name);
    return NULL;
}

/* It must reach the gateway as it is, so it has only what no client escapes. */
static const char *as_placeholder(const struct parser *parser, const struct node *node)
{
    const char *text = json_string_value(node->value);
    size_t size = strlen(text);
    if (size >= MIN_PLACEHOLDER && size <= MAX_PLACEHOLDER && has_only(text, "-._"))
        return arena_string(parser->arena, text);
    (void)reject(parser, node,
                 "\"%s\" must have %d to %d letters, digits, -, . or _, so that nothing else is "
                 "taken for it",
                 node->name, MIN_PLACEHOLDER, MAX_PLACEHOLDER);
    return NULL;
}

static bool read_agent(const struct parser *parser, const struct node *node)
{
    struct settings *settings = parser->settings;
    uint64_t secret = 1ULL << settings->network.secrets.count;
    settings->secrets_with_agent_key |= secret;
    settings->network.own_secrets |= json_is_true(node->value) ? secret : 0;
    return json_is_boolean(node->value) ||
           reject(parser, node, "\"%s\" must be true or false, with no quotes", node->name);
}

#define OF_RULE(member) offsetof(struct secret, rule.member)

static const struct key secret_keys[] = {
    {"from", JSON_STRING, "\"env:GITHUB_TOKEN\"", read_from},
    {"hosts", JSON_ARRAY, "[\"api.example.com\"]", read_hosts},
    {"header", JSON_STRING, "\"x-api-key\"", read_string, as_header, OF_RULE(header)},
    {"query", JSON_STRING, "\"key\"", read_string, as_parameter, OF_RULE(query)},
    {"placeholder", JSON_STRING, "\"sk-made-up-0123456789\"", read_string, as_placeholder,
     OF_RULE(placeholder)},
    {"ttl", ANY_TYPE, "\"5m\"", read_ttl},
    {"type", JSON_STRING, "\"aws\"", read_type},
    {"agent", ANY_TYPE, "true", read_agent},
    {0},
};

static bool check_complete(const struct parser *parser, const struct node *node,
                           const struct secret *secret)
{
    if (!secret->source.where)
        return reject(parser, node, "\"%s\" needs \"from\": " SOURCES, node->name);
    if (!secret->rule.hosts.count)
        return reject(
            parser, node,
            "\"%s\" needs the hosts that may receive it: \"hosts\": [\"api.example.com\"]",
            node->name);
    if (json_object_get(node->value, "ttl") && secret->source.origin != SECRET_FROM_COMMAND)
        return fail_at(parser->file, (&(struct json_place){node->place, "ttl"}), parser->err,
                       "only a \"command:\" source has a \"ttl\"; remove it");
    if (secret->rule.aws && (*secret->rule.header || *secret->rule.query))
        return reject(parser, node,
                      "\"%s\" signs requests for AWS and is never sent; remove \"header\" and "
                      "\"query\"",
                      node->name);
    return true;
}

static bool check_distinct(const struct parser *parser, const struct node *node,
                           const struct secret_rule *rule, const struct secret_rule *other)
{
    if (strstr(rule->placeholder, other->placeholder) ||
        strstr(other->placeholder, rule->placeholder))
        return reject(parser, node,
                      "of the placeholders of %s and %s, one contains the other; change one",
                      other->name, rule->name);
    if (rule->aws && other->aws)
        return reject(parser, node,
                      "%s and %s are both of the type \"aws\", but the sandbox has one "
                      "AWS_ACCESS_KEY_ID; remove one",
                      other->name, rule->name);
    const struct secret_rule *aws = rule->aws ? rule : other, *plain = rule->aws ? other : rule;
    if (aws->aws && string_is_among(plain->name, aws_variables))
        return reject(parser, node, "Weir handles %s as a part of the secret %s; remove it",
                      plain->name, aws->name);
    return true;
}

static bool add_secret(const struct parser *parser, const struct node *item)
{
    const char *name = arena_string(parser->arena, item->place->key);
    if (!is_variable_name(name))
        return reject(parser, item,
                      "a secret's name is that of its variable in the sandbox; use letters, digits "
                      "and _, and do not start with a digit");
    if (!json_is_object(item->value) || json_object_get(item->value, "value"))
        return reject_inline(parser, item);

    const char *placeholder = arena_printf(parser->arena, "weir_placeholder_%s",
                                           digest_hex(parser->arena, span_of(name), 16));
    struct secret secret = {
        {name, placeholder, .header = "", .query = "",
         .aws = string_equal(name, "AWS_SECRET_ACCESS_KEY")},
        {.folder = parser->bases.folder, .ttl = DEFAULT_TTL},
    };
    struct parser inner = *parser;
    inner.record = &secret;
    struct node node = {&(struct key){.members = secret_keys},
                        arena_printf(parser->arena, "secrets.%s", name), item->place, item->value};
    if (!read_members(&inner, &node) || !check_complete(parser, &node, &secret))
        return false;

    struct settings *settings = parser->settings;
    VEC_EACH (other, &settings->network.secrets) {
        if (!check_distinct(parser, &node, &secret.rule, other))
            return false;
    }
    settings->secret_sources[settings->network.secrets.count] = secret.source;
    settings->network.secrets.items[settings->network.secrets.count++] = secret.rule;
    return true;
}

static bool read_each_secret(const struct parser *parser, const struct node *node)
{
    size_t count = node_size(node);
    if (!check_type(parser, node, JSON_OBJECT))
        return false;
    if (count > MAX_SECRETS)
        return reject(parser, node, "\"secrets\" has more than the limit of %d", MAX_SECRETS);
    parser->settings->network.secrets.items = arena_new(parser->arena, struct secret_rule, count);
    parser->settings->secret_sources = arena_new(parser->arena, struct secret_source, count);
    return read_each(parser, node, add_secret);
}

bool read_secrets(const struct parser *parser, const struct node *node)
{
    struct parser discreet = *parser;
    discreet.file = &(struct json_file){parser->file->name, parser->file->text, .unquoted = true};
    struct key key = *node->key;
    key.type = JSON_OBJECT;
    if (read_each_secret(&discreet, &(struct node){&key, node->name, node->place, node->value}))
        return true;
    parser->settings->unquotable = true;
    return false;
}

/* Sets the message if the variable must not be given to the sandbox. */
static bool clashes(const struct parser *parser, const char *variable, const char *key)
{
    const struct settings *settings = parser->settings;
    for (size_t i = 0; i < settings->network.secrets.count; i++) {
        const struct secret_rule *rule = &settings->network.secrets.items[i];
        const struct secret_source *source = &settings->secret_sources[i];
        if (rule->aws && string_is_among(variable, aws_variables))
            error_set(parser->err, "Weir handles %s as a part of the secret %s", variable,
                      rule->name);
        else if (string_equal(variable, rule->name))
            error_set(parser->err, "%s is a secret, so the sandbox gets a placeholder for it",
                      variable);
        else if (source->origin == SECRET_FROM_ENV && string_equal(variable, source->where))
            error_set(parser->err, "%s holds the secret %s, which must stay out of the sandbox",
                      variable, rule->name);
        else
            continue;
        error_append(parser->err, "; remove it from \"env.%s\"", key);
        return true;
    }
    return false;
}

/* `list` has names, or "NAME=value". */
static bool check_variables(const struct parser *parser, const struct json_place *owner,
                            const char *key, struct string_list list)
{
    const struct json_place env = {owner, "env"}, place = {&env, key};
    for (size_t i = 0; i < list.count; i++) {
        size_t size = strcspn(list.items[i], "=");
        const char *name = arena_span(parser->arena, (struct span){list.items[i], size});
        if (!clashes(parser, name, key))
            continue;
        bool has_value = list.items[i][size];
        parser->settings->unquotable = has_value;
        struct json_file file = *parser->file;
        file.unquoted |= has_value;
        return json_blame(&file, &(struct json_place){&place, has_value ? name : NULL, i},
                          parser->err);
    }
    return true;
}

bool check_secrets_stay_outside(const struct parser *parser, const struct json_place *owner,
                                struct string_list set, struct string_list pass)
{
    return check_variables(parser, owner, "set", set) &&
           check_variables(parser, owner, "pass", pass);
}
