#include "broker/config/describe.h"

#include "broker/config/json.h"
#include "broker/history/encoding.h"
#include "common/text/text.h"

#define COMMAND_SOURCE "command:"

struct describer {
    const struct token_key *key;
    struct arena *arena;
};

/* Whether the way to a value is `keys`, which run from it up to the top. "*" is any key or item. */
static bool lies_at(const struct json_place *place, const char *const *keys)
{
    for (; place && *keys; place = place->parent, keys++) {
        if (!string_equal(*keys, "*") && !string_equal(*keys, place->key ?: ""))
            return false;
    }
    return !place && !*keys;
}

#define LIES_AT(place, ...) lies_at(place, (const char *const[]){__VA_ARGS__, NULL})

static const char *after_scheme(const char *url)
{
    const char *mark = strstr(url, "://");
    return mark ? mark + strlen("://") : url;
}

/* The part of a setting that can hold a credential of no known form, under no telling name. */
static struct span secret_part(const struct json_place *place, const char *text)
{
    if (LIES_AT(place, "*", "set", "env") || LIES_AT(place, "*", "set", "env", "*", "mcp") ||
        LIES_AT(place, "*", "headers", "*", "mcp") ||
        (LIES_AT(place, "*", "command", "*", "mcp") && place->index > 0))
        return span_of(text);
    if (LIES_AT(place, "from", "*", "secrets") && starts_with(text, COMMAND_SOURCE))
        return span_of(text + strlen(COMMAND_SOURCE));
    if (LIES_AT(place, "url", "*", "mcp")) {
        const char *target = strpbrk(after_scheme(text), "/?#");
        return span_of(target ? target + 1 : "");
    }
    if (LIES_AT(place, "*", "proxies") && strchr(text, '@'))
        return (struct span){after_scheme(text), strrchr(text, '@') - after_scheme(text)};
    return SPAN("");
}

static void conceal_string(const struct describer *describer, const struct json_place *place,
                           json_t *string)
{
    const char *text = json_string_value(string);
    struct span secret = secret_part(place, text);
    cleanup_buffer struct buffer out = {0};
    if (secret.size) {
        buffer_add(&out, text, secret.data - text);
        redact_add_token(&out, describer->key, secret);
        buffer_add_string(&out, secret.data + secret.size);
    } else {
        buffer_add_string(&out, redact_text(describer->arena, describer->key, text));
    }
    json_string_set_nocheck(string, text_from_bytes(describer->arena, buffer_string(&out)));
}

static void conceal(const struct describer *describer, const struct json_place *place, json_t *json)
{
    const char *key;
    size_t index;
    json_t *member;
    json_object_foreach (json, key, member)
        conceal(describer, &(struct json_place){place, key}, member);
    json_array_foreach (json, index, member)
        conceal(describer, &(struct json_place){place, NULL, index}, member);
    if (json_is_string(json))
        conceal_string(describer, place, json);
}

/* Each string is made valid UTF-8 when it is concealed. */
static void set_unless_empty(json_t *object, const char *key, const char *bytes)
{
    if (bytes && *bytes)
        json_object_set_new(object, key, json_string_nocheck(bytes));
}

static json_t *settings_of(const struct config *config)
{
    const struct source *file = config_settings_file(config);
    if (!file)
        return json_object();
    struct error unused; /* it has been parsed before */
    json_t *settings = json_parse_file(file->name, file->text, &unused);
    set_unless_empty(settings, "file", file->path);
    return settings;
}

struct value config_describe(const struct config *config, const struct ceilings *limits,
                             const struct token_key *key, struct arena *arena)
{
    cleanup_json json_t *settings = settings_of(config), *most = json_object(),
                        *proxies = json_object();
    for (enum ceiling each = 0; each < CEILING_COUNT; each++) {
        if (limits->most[each])
            json_object_set_new(most, ceiling_name(each), json_integer(limits->most[each]));
    }
    json_object_set(settings, "limits", most);

    json_object_del(json_object_get(settings, "network"), "proxy");
    set_unless_empty(proxies, "http", config->network.http_proxy);
    set_unless_empty(proxies, "https", config->network.https_proxy);
    if (json_object_size(proxies))
        json_object_set(settings, "proxies", proxies);

    conceal(&(struct describer){key, arena}, NULL, settings);
    return value_spelling_json(settings, arena);
}
