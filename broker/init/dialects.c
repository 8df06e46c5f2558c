#include "broker/init/dialects.h"

#include <ctype.h>

#include "common/buffer.h"

static void rename_member(json_t *entry, const char *old, const char *new)
{
    if (json_object_get(entry, old))
        json_object_set(entry, new, json_object_get(entry, old));
}

/* Sets `name` in the entry's `section` to `lead` and a reference to the variable. */
static void refer(json_t *entry, const char *section, const char *name, const char *lead,
                  const json_t *variable)
{
    if (!json_is_string(variable))
        return;
    if (!json_object_get(entry, section))
        json_object_set_new(entry, section, json_object());
    json_object_set_new(json_object_get(entry, section), name,
                        json_sprintf("%s${%s}", lead, json_string_value(variable)));
}

static void translate_codex(json_t *entry)
{
    rename_member(entry, "http_headers", "headers");
    rename_member(entry, "http_headers_helper", "headersHelper");
    refer(entry, "headers", "Authorization", "Bearer ",
          json_object_get(entry, "bearer_token_env_var"));
    const char *name;
    json_t *variable;
    json_object_foreach (json_object_get(entry, "env_http_headers"), name, variable)
        refer(entry, "headers", name, "", variable);
    size_t i;
    json_array_foreach (json_object_get(entry, "env_vars"), i, variable) {
        variable = json_object_get(variable, "name") ?: variable;
        refer(entry, "env", json_string_value(variable), "", variable);
    }
    if (json_is_false(json_object_get(entry, "enabled")))
        json_object_set_new(entry, "disabled", json_true());
}

/* Spells each $NAME as ${NAME}. */
static void add_braces(json_t *value)
{
    for (size_t i = 0; i < json_array_size(value); i++)
        add_braces(json_array_get(value, i));
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at))
        add_braces(json_object_iter_value(at));
    cleanup_buffer struct buffer text = {0};
    for (const char *c = json_string_value(value); c && *c;) {
        size_t size = 0;
        while (*c == '$' && (isalnum((unsigned char)c[1 + size]) || c[1 + size] == '_'))
            size++;
        if (size)
            buffer_printf(&text, "${%.*s}", (int)size, c + 1);
        else
            buffer_add_char(&text, *c);
        c += 1 + size;
    }
    if (text.size)
        json_string_set(value, text.data);
}

json_t *entry_in_usual_form(json_t *entry, const struct client_format *format)
{
    json_t *copy = json_deep_copy(entry);
    if (format->syntax == CLIENT_TOML)
        translate_codex(copy);
    if (format->syntax == CLIENT_COMMENTED_JSON) {
        rename_member(copy, "httpUrl", "url");
        add_braces(copy);
    }
    return copy;
}
