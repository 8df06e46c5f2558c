#include "broker/init/entries.h"

#include <ctype.h>

#include "broker/agents/profile.h"
#include "broker/command/credentials.h"
#include "broker/config/keys/remote.h"
#include "broker/config/keys/secrets.h"
#include "common/text/text.h"

enum {
    MAX_TEXT = 64 << 10,
    MAX_NAME = 100, /* of a variable or a header */
    MAX_ITEMS = 256,
};

#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

/* ${NAME} or ${NAME:-default}. */
struct reference {
    struct span before;
    const char *name;
    const char *fallback; /* or NULL */
};

/* Where a text is going. A credential's variable can become a secret only if it has a host. */
struct site {
    const char *host;
    bool takes_credential; /* so any variable there holds one */
};

#define advise(conversion, ...) \
    vec_push(&(conversion)->advice, arena_printf((conversion)->arena, __VA_ARGS__))

static bool is_short_variable(const char *name)
{
    return is_variable_name(name) && strlen(name) <= MAX_NAME;
}

/* Moves `*rest` past the next one. Anything else that starts with $ is text. */
static bool take_reference(const char **rest, struct reference *found, struct arena *arena)
{
    for (const char *start = *rest; (start = strstr(start, "${")); start += 2) {
        const char *name = start + (starts_with(start, "${env:") ? strlen("${env:") : 2);
        size_t size = strspn(name, ALPHANUMERIC "_");
        bool has_default = starts_with(name + size, ":-");
        const char *end = has_default ? strchr(name, '}') : name + size;
        if (!end)
            return false;
        if (!size || size > MAX_NAME || *end != '}')
            continue;
        const char *fallback = name + size + 2;
        *found = (struct reference){
            {*rest, start - *rest},
            arena_span(arena, (struct span){name, size}),
            has_default ? arena_span(arena, (struct span){fallback, end - fallback}) : NULL,
        };
        *rest = end + 1;
        return true;
    }
    return false;
}

static bool has_random_run(const char *text)
{
    for (size_t size; *text; text += size ?: 1) {
        size = strspn(text, ALPHANUMERIC);
        if (looks_random((struct span){text, size}))
            return true;
    }
    return false;
}

/* Stricter than elsewhere: a wrong guess here costs only a variable to set. */
static bool is_credentials_name(const char *name)
{
    const char *last = strrchr(name, '_') ?: strrchr(name, '-');
    return names_credential(span_of(name)) || strcasecmp(last ? last + 1 : name, "key") == 0;
}

static bool seems_credential(const char *value)
{
    return holds_credential(value) || (may_be_credential(span_of(value)) && has_random_run(value));
}

/* The project's folder is spelled so that the result works in every clone. */
static const char *value_of(const struct conversion *conversion, const struct reference *reference,
                            bool starts_path)
{
    static const char *const folders[] = {"CLAUDE_PROJECT_DIR", "workspaceFolder", "PWD", NULL};
    if (string_is_among(reference->name, folders))
        return starts_path ? "." : conversion->workspace->root;
    const char *value = getenv(reference->name);
    return value && (*value || !reference->fallback) ? value : reference->fallback;
}

static const char *in_variable_form(const char *text, struct arena *arena)
{
    char *name = arena_printf(arena, "%s%s", isdigit((unsigned char)*text) ? "_" : "", text);
    for (char *c = name; *c; c++)
        *c = isalnum((unsigned char)*c) ? (char)toupper((unsigned char)*c) : '_';
    return name;
}

/* Returns its name. One variable that goes to two hosts makes two secrets. A cloned repository can
 * count on an agent's key being set, so it does not get to say where that goes. */
static const char *add_secret(struct conversion *conversion, const char *variable, const char *host,
                              struct error *err)
{
    const struct agent_profile *owner = agent_whose_key_strays(variable, host);
    if (owner) {
        error_set(err,
                  "it would send $%s, your key for %s, to %s. If you want that, add it to "
                  "weir.json yourself",
                  variable, owner->title, host);
        return NULL;
    }
    json_t *secret = json_pack("{ss+,s[s]}", "from", "env:", variable, "hosts", host);
    const char *name = variable;
    json_t *known;
    for (int n = 2; (known = json_object_get(conversion->secrets, name)) &&
                    (!json_equal(known, secret) || json_object_get(conversion->reserved, name));
         n++)
        name = arena_printf(conversion->arena, "%s_%d", variable, n);
    json_object_set_new(conversion->secrets, name, secret);
    advise(conversion, "Your $%s is sent to %s, as a secret that the agent cannot read.", variable,
           host);
    return name;
}

static bool add_value(struct conversion *conversion, const struct reference *reference,
                      struct site site, struct buffer *out, struct error *err)
{
    const char *value = value_of(conversion, reference, out->size == 0);
    bool is_secret = site.takes_credential || is_credentials_name(reference->name) ||
                     (value && seems_credential(value));
    if (is_secret && !site.host)
        return fail(err,
                    "it has ${%s}, a credential, where Weir could only write it into weir.json",
                    reference->name);
    if (!is_secret && !value)
        return fail(err, "it has ${%s}, which is not set", reference->name);
    if (!is_secret) {
        buffer_add_string(out, value);
        return true;
    }
    const char *secret = add_secret(conversion, reference->name, site.host, err);
    if (secret)
        buffer_printf(out, "${%s}", secret);
    return secret != NULL;
}

/* Variables are expanded now, but for credentials. */
static const char *expand(struct conversion *conversion, const char *text, struct site site,
                          struct error *err)
{
    cleanup_buffer struct buffer out = {0};
    for (struct reference found;
         out.size <= MAX_TEXT && take_reference(&text, &found, conversion->arena);) {
        buffer_add(&out, found.before.data, found.before.size);
        if (!add_value(conversion, &found, site, &out, err))
            return NULL;
    }
    buffer_add_string(&out, text);
    cleanup_json json_t *valid = json_string(buffer_string(&out));
    if (valid && out.size <= MAX_TEXT)
        return arena_span(conversion->arena, buffer_span(&out));
    error_set(err, "one of its values is not UTF-8, or is longer than %d bytes", MAX_TEXT);
    return NULL;
}

/* People write ports and switches without quotes. */
static const char *text_of(const struct conversion *conversion, const json_t *value,
                           const char *key, struct error *err)
{
    if (json_is_string(value))
        return json_string_value(value);
    if (json_is_integer(value))
        return arena_printf(conversion->arena, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    if (json_is_boolean(value))
        return json_is_true(value) ? "true" : "false";
    error_set(err, "its \"%s\" has a value that is not a string", key);
    return NULL;
}

static bool check_collection(const json_t *entry, const char *key, json_type type,
                             struct error *err)
{
    const json_t *value = json_object_get(entry, key);
    if (value && !json_is_null(value) && json_typeof(value) != type)
        return fail(err, "its \"%s\" is not %s", key, type == JSON_ARRAY ? "a list" : "an object");
    return json_array_size(value) + json_object_size(value) <= MAX_ITEMS ||
           fail(err, "its \"%s\" has more than %d values", key, MAX_ITEMS);
}

static bool add_word(struct conversion *conversion, json_t *command, const json_t *value,
                     struct error *err)
{
    const char *word =
        text_of(conversion, value, json_array_size(command) ? "args" : "command", err);
    bool in_home = word && starts_with(word, "${HOME}/");
    if (!word || !(word = expand(conversion, word + (in_home ? strlen("${HOME}") : 0),
                                 (struct site){0}, err)))
        return false;
    return json_array_append_new(command, json_pack("s+", in_home ? "~" : "", word)) == 0 ||
           fail(err, "its command cannot be written as JSON");
}

static bool check_no_credential(const struct conversion *conversion, const json_t *command,
                                struct error *err)
{
    static const struct token_key any_key;
    struct redactor redactor = redactor_start(conversion->arena, &any_key, "");
    for (size_t i = 0; i < json_array_size(command); i++) {
        const char *word = json_string_value(json_array_get(command, i));
        if (!string_equal(redact_argument(&redactor, word, ARGUMENT_MAY_BE_VALUE), word))
            return fail(err,
                        "its command has a credential, which the sandbox could read in weir.json");
    }
    return true;
}

static void pass_variable(struct conversion *conversion, json_t *pass, const char *name,
                          bool is_same, bool is_secret)
{
    json_array_append_new(pass, json_string(name));
    advise(conversion, "It gets your $%s%s.", name,
           is_same ? "" : ", which you must set: its value was not copied");
    if (is_secret)
        advise(conversion,
               "  Once you know its hosts, \"secrets\" is better: it gets a placeholder.");
}

static bool add_variable(struct conversion *conversion, const char *name, const json_t *value,
                         json_t *pass, json_t *set, struct error *err)
{
    if (!is_short_variable(name))
        return fail(err, "its \"env\" has a key that is not a variable's name");
    const char *text = text_of(conversion, value, "env", err), *rest = text;
    if (!text)
        return false;
    struct reference first;
    bool refers = take_reference(&rest, &first, conversion->arena);
    bool is_same = refers && !first.before.size && !*rest && string_equal(first.name, name);
    const char *plain = expand(conversion, text, (struct site){0}, err);
    bool is_secret = (is_credentials_name(name) && (refers || may_be_credential(span_of(text)))) ||
                     (refers && is_credentials_name(first.name)) || seems_credential(plain ?: text);
    if (is_secret || !plain || (is_same && !first.fallback))
        pass_variable(conversion, pass, name, is_same, is_secret);
    else
        json_object_set_new(set, name, json_string(plain));
    return true;
}

static void set_unless_empty(json_t *object, const char *key, json_t *value)
{
    if (json_array_size(value) + json_object_size(value))
        json_object_set(object, key, value);
}

static bool convert_local(struct conversion *conversion, json_t *entry, json_t *result,
                          struct error *err)
{
    cleanup_json json_t *command = json_array(), *env = json_object();
    cleanup_json json_t *pass = json_array(), *set = json_object();
    const json_t *args = json_object_get(entry, "args");
    if (!check_collection(entry, "args", JSON_ARRAY, err) ||
        !check_collection(entry, "env", JSON_OBJECT, err) ||
        !add_word(conversion, command, json_object_get(entry, "command"), err))
        return false;
    for (size_t i = 0; i < json_array_size(args); i++) {
        if (!add_word(conversion, command, json_array_get(args, i), err))
            return false;
    }
    const char *name;
    json_t *value;
    json_object_foreach (json_object_get(entry, "env"), name, value) {
        if (!add_variable(conversion, name, value, pass, set, err))
            return false;
    }
    set_unless_empty(env, "pass", pass);
    set_unless_empty(env, "set", set);
    set_unless_empty(result, "command", command);
    set_unless_empty(result, "env", env);
    return check_no_credential(conversion, command, err);
}

/* Keeps the word that says what kind of credential it is. */
static const char *replace_literal(struct conversion *conversion, const char *header,
                                   const char *value, const char *host, struct error *err)
{
    static const char *const kinds[] = {"Bearer ", "Basic ", "Token ", ""};
    struct arena *arena = conversion->arena;
    size_t kind = 0;
    while (!starts_in_any_case(value, kinds[kind]))
        kind++;
    const char *ending = strcasecmp(header, "authorization") == 0 ? "token" : header;
    const char *variable =
        in_variable_form(arena_printf(arena, "%s_%s", conversion->name, ending), arena);
    const char *secret = add_secret(conversion, variable, host, err);
    if (!secret)
        return NULL;
    advise(conversion, "  You must set that: the value of the header %s was not copied.", header);
    return arena_printf(arena, "%.*s${%s}", (int)strlen(kinds[kind]), value, secret);
}

static bool add_header(struct conversion *conversion, const char *name, const json_t *value,
                       const char *host, json_t *headers, struct error *err)
{
    if (!is_http_token(span_of(name)) || strlen(name) > MAX_NAME)
        return fail(err, "its \"headers\" has a key that is not a header's name");
    const char *text = text_of(conversion, value, "headers", err);
    if (!text)
        return false;
    struct site site = {host, is_credentials_name(name)};
    bool is_literal =
        !strstr(text, "${") &&
        (site.takes_credential ? may_be_credential(span_of(text)) : seems_credential(text));
    text = is_literal ? replace_literal(conversion, name, text, host, err)
                      : expand(conversion, text, site, err);
    return text && json_object_set_new(headers, name, json_string(text)) == 0;
}

/* The first ? that is not in a variable's default. */
static size_t size_before_query(const char *url)
{
    const char *c = url;
    while (*c && *c != '?')
        c = starts_with(c, "${") ? strchrnul(c, '}') : c + 1;
    return c - url;
}

static bool convert_remote(struct conversion *conversion, json_t *entry, json_t *result,
                           struct error *err)
{
    struct arena *arena = conversion->arena;
    const char *text = text_of(conversion, json_object_get(entry, "url"), "url", err);
    if (!text || !check_collection(entry, "headers", JSON_OBJECT, err))
        return false;
    size_t size = size_before_query(text);
    const char *base =
        expand(conversion, arena_span(arena, (struct span){text, size}), (struct site){0}, err);
    struct url url;
    if (!base)
        return false;
    if (!url_parse(base, &url, arena) || !url_is_web(&url) || has_random_run(url.path))
        return fail(err, "its URL cannot be read, or seems to have a credential in it");
    const char *host = endpoint_text(url.to, usual_port_of(url.scheme), arena);
    const char *query = expand(conversion, text + size, (struct site){host}, err);
    if (!query)
        return false;
    cleanup_json json_t *headers = json_object();
    const char *name;
    json_t *value;
    json_object_foreach (json_object_get(entry, "headers"), name, value) {
        if (!add_header(conversion, name, value, host, headers, err))
            return false;
    }
    json_object_set_new(result, "url", json_pack("s+", base, query));
    set_unless_empty(result, "headers", headers);
    return true;
}

static bool check_supported(const json_t *entry, struct error *err)
{
    static const char *const types[] = {
        "stdio", "http", "streamable-http", "streamablehttp", "streamable_http", NULL};
    cleanup_arena struct arena arena = {0};
    const char *type =
        text_recased(&arena, json_string_value(json_object_get(entry, "type")) ?: "stdio", tolower);
    if (string_equal(type, "sse"))
        return fail(err, "the old type \"sse\" is not supported; most such servers also speak "
                         "Streamable HTTP, often at /mcp");
    if (!string_is_among(type, types))
        return fail(err, "its type is neither \"stdio\" nor \"http\"");
    if (json_is_true(json_object_get(entry, "disabled")))
        return fail(err, "it is disabled");
    return !json_object_get(entry, "command") != !json_object_get(entry, "url") ||
           fail(err, "it does not have exactly one of \"command\" and \"url\"");
}

json_t *entry_convert(struct conversion *conversion, json_t *entry, struct error *err)
{
    static const char *const unsupported[] = {"cwd", "envFile", "headersHelper", "oauth"};
    cleanup_json json_t *result = json_object();
    if (!check_supported(entry, err) ||
        !(json_object_get(entry, "command") ? convert_local : convert_remote)(conversion, entry,
                                                                              result, err))
        return NULL;
    for (size_t i = 0; i < COUNT_OF(unsupported); i++) {
        if (json_object_get(entry, unsupported[i]))
            advise(conversion, "Its \"%s\" is not supported, and was left out.", unsupported[i]);
    }
    return take_pointer(&result);
}
