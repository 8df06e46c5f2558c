#include "broker/config/keys/keys.h"

#include <ctype.h>

#include "common/path.h"
#include "common/text/text.h"

bool check_type(const struct parser *parser, const struct node *node, json_type type)
{
    static const char *const names[] = {
        [JSON_OBJECT] = "an object", [JSON_ARRAY] = "a list",  [JSON_STRING] = "a string",
        [JSON_INTEGER] = "a number", [JSON_REAL] = "a number", [JSON_TRUE] = "true",
        [JSON_FALSE] = "false",      [JSON_NULL] = "null",
    };
    json_type actual = json_typeof(node->value);
    if (actual == type || type == ANY_TYPE)
        return true;
    if (!node->place)
        return reject(parser, node, "the file must hold an object, not %s; for example %s",
                      names[actual], node->key->example);
    return reject(parser, node, "%s\"%s\" must be %s, not %s; for example \"%s\": %s",
                  type == node->key->type ? "" : "each value in ", node->name, names[type],
                  names[actual], node->key->name, node->key->example);
}

const char *settings_expand_path(struct path_bases bases, const char *path, struct arena *arena)
{
    return path_expand(arena, bases.folder, bases.home, path);
}

/* A path that only a shell could expand would silently name nothing, and so hide nothing. */
bool check_path(const struct parser *parser, const struct node *node, const char *path)
{
    if (!*path)
        return reject(parser, node, "\"%s\" has an empty path; write \".\" for this file's folder",
                      node->name);
    if (*path == '$' || (*path == '~' && path[1] && path[1] != '/'))
        return reject(parser, node,
                      "\"%s\" expands only ~/, for your home folder; write the path in full, or "
                      "start it with ./ if that is the file's real name",
                      node->name);
    return true;
}

const char *as_path(const struct parser *parser, const struct node *node)
{
    const char *path = json_string_value(node->value);
    if (!check_path(parser, node, path))
        return NULL;
    return settings_expand_path(parser->bases, path, parser->arena);
}

bool is_variable_name(const char *name)
{
    const char *end = name;
    while (isalnum((unsigned char)*end) || *end == '_')
        end++;
    return *name && !*end && !isdigit((unsigned char)*name);
}

bool check_variable(const struct parser *parser, const struct node *node, const char *name)
{
    if (is_variable_name(name))
        return true;
    return reject(parser, node,
                  "\"%.100s\" in \"%s\" is not a variable's name; use letters, digits and _, and "
                  "do not start with a digit",
                  name, node->name);
}

const char *as_variable(const struct parser *parser, const struct node *node)
{
    const char *name = json_string_value(node->value);
    return check_variable(parser, node, name) ? arena_string(parser->arena, name) : NULL;
}

const char *as_assignment(const struct parser *parser, const struct node *node)
{
    const char *name = node->place->key;
    if (!check_variable(parser, node, name))
        return NULL;
    return arena_printf(parser->arena, "%s=%s", name, json_string_value(node->value));
}

bool has_only(const char *text, const char *punctuation)
{
    while (isalnum((unsigned char)*text) || (*text && strchr(punctuation, *text)))
        text++;
    return !*text;
}

int64_t duration_of(const json_t *value)
{
    if (json_is_integer(value))
        return json_integer_value(value);
    const char *text = json_string_value(value) ?: "";
    size_t digits = strspn(text, "0123456789");
    const char *unit = text + digits;
    int64_t seconds = !*unit || string_equal(unit, "s") ? 1
                      : string_equal(unit, "m")         ? 60
                      : string_equal(unit, "h")         ? 60 * 60
                      : string_equal(unit, "d")         ? 24 * 60 * 60
                                                        : 0;
    return seconds && digits && digits < 10 ? seconds * strtol(text, NULL, 10) : -1;
}

bool read_timeout(const struct parser *parser, const struct node *node, int64_t *seconds)
{
    *seconds = duration_of(node->value);
    return (*seconds > 0 && *seconds <= MAX_DURATION) ||
           reject(parser, node,
                  "\"%s\" must be a whole number of seconds, or like \"90s\", \"5m\" or \"1h\", "
                  "from 1 second to 30 days",
                  node->name);
}

static void *destination(const struct parser *parser, const struct node *node)
{
    return (char *)parser->record + node->key->offset;
}

bool read_string(const struct parser *parser, const struct node *node)
{
    const char **string = destination(parser, node);
    return (*string = node->key->convert(parser, node)) != NULL;
}

size_t node_size(const struct node *node)
{
    return json_array_size(node->value) + json_object_size(node->value);
}

bool read_each(const struct parser *parser, const struct node *node, node_reader *read)
{
    void *member = json_object_iter(node->value);
    for (size_t i = 0; i < node_size(node);
         i++, member = json_object_iter_next(node->value, member)) {
        struct json_place place = {node->place, json_object_iter_key(member), i};
        json_t *value = member ? json_object_iter_value(member) : json_array_get(node->value, i);
        if (!read(parser, &(struct node){node->key, node->name, &place, value}))
            return false;
    }
    return true;
}

static bool read_list_item(const struct parser *parser, const struct node *node)
{
    struct string_list *list = destination(parser, node);
    return check_type(parser, node, JSON_STRING) &&
           (list->items[list->count++] = node->key->convert(parser, node)) != NULL;
}

bool read_list(const struct parser *parser, const struct node *node)
{
    struct string_list *list = destination(parser, node);
    *list = (struct string_list){arena_new(parser->arena, const char *, node_size(node)), 0};
    return read_each(parser, node, read_list_item);
}

static const struct key *find_key(const struct key *keys, const char *name)
{
    while (keys->name && !string_equal(keys->name, name))
        keys++;
    return keys->name ? keys : NULL;
}

static bool reject_unknown(const struct parser *parser, const struct key *keys,
                           const struct node *node)
{
    struct suggestion nearest = {.word = span_of(node->place->key)};
    const struct key *owner = NULL;
    cleanup_buffer struct buffer known = {0};
    for (const struct key *key = keys; key->name; key++) {
        suggestion_offer(&nearest, span_of(key->name));
        buffer_printf(&known, "%s%s", known.size ? ", " : "", key->name);
        if (key->members && find_key(key->members, node->place->key))
            owner = key;
    }
    error_set(parser->err, "unknown key \"%.100s\"; ", node->name);
    if (owner)
        error_append(parser->err, "it belongs inside \"%s\"", owner->name);
    else if (nearest.best.size)
        error_append(parser->err, "did you mean \"%.*s\"?", SPAN_ARG(nearest.best));
    else
        error_append(parser->err, "the keys here are %s", buffer_string(&known));
    return json_blame(parser->file, node->place, parser->err);
}

bool read_node(const struct parser *parser, const struct node *node)
{
    return check_type(parser, node, node->key->type) && node->key->read(parser, node);
}

bool read_members(const struct parser *parser, const struct node *node)
{
    const char *name;
    json_t *value;
    json_object_foreach (node->value, name, value) {
        struct node member = {
            .key = find_key(node->key->members, name),
            .name = node->place ? arena_printf(parser->arena, "%s.%s", node->name, name) : name,
            .place = &(struct json_place){node->place, name},
            .value = value,
        };
        if (!member.key)
            return reject_unknown(parser, node->key->members, &member);
        if (!read_node(parser, &member))
            return false;
    }
    return true;
}

bool read_later(const struct parser *parser, const struct node *node)
{
    (void)parser, (void)node;
    return true;
}
