#include "broker/config/settings.h"

#include <ctype.h>

#include "common/path.h"
#include "common/text.h"

struct parser {
    struct settings *settings;
    const struct json_file *file;
    struct path_bases bases;
    struct arena *arena;
    struct error *err;
};

/* A value in the file, with the key that it is under. */
struct node {
    const struct key *key;
    const char *name; /* "files.read" */
    const struct json_place *place;
    json_t *value;
};

/* A table of keys ends with one without a name. */
struct key {
    const char *name;
    json_type type;
    const char *example;
    bool (*read)(const struct parser *parser, const struct node *node);
    /* Checks one string of the value, and returns the form to store at `offset`, or NULL. */
    const char *(*convert)(const struct parser *parser, const struct node *node);
    size_t offset;
    const struct key *members;
};

#define reject(parser, node, ...) fail_at((parser)->file, (node)->place, (parser)->err, __VA_ARGS__)

static bool check_type(const struct parser *parser, const struct node *node, json_type type)
{
    static const char *const names[] = {
        [JSON_OBJECT] = "an object", [JSON_ARRAY] = "a list",  [JSON_STRING] = "a string",
        [JSON_INTEGER] = "a number", [JSON_REAL] = "a number", [JSON_TRUE] = "true",
        [JSON_FALSE] = "false",      [JSON_NULL] = "null",
    };
    json_type actual = json_typeof(node->value);
    if (actual == type)
        return true;
    if (!node->place)
        return reject(parser, node, "the file must hold an object, not %s; for example %s",
                      names[actual], node->key->example);
    return reject(parser, node, "%s\"%s\" must be %s, not %s; for example \"%s\": %s",
                  type == node->key->type ? "" : "each value in ", node->name, names[type],
                  names[actual], node->key->name, node->key->example);
}

static bool starts_at_home(const char *path)
{
    return string_equal(path, "~") || starts_with(path, "~/");
}

const char *settings_expand_path(struct path_bases bases, const char *path, struct arena *arena)
{
    if (starts_at_home(path))
        return path_absolute(arena, bases.home, path + 1 + strspn(path + 1, "/"));
    return path_absolute(arena, bases.folder, path);
}

/* A path that only a shell could expand would silently name nothing, and so hide nothing. */
static bool check_path(const struct parser *parser, const struct node *node, const char *path)
{
    if (!*path)
        return reject(parser, node, "\"%s\" has an empty path; write \".\" for this file's folder",
                      node->name);
    if (*path == '$' || (*path == '~' && !starts_at_home(path)))
        return reject(parser, node,
                      "\"%s\" expands only ~/, for your home folder; write the path in full, or "
                      "start it with ./ if that is the file's real name",
                      node->name);
    return true;
}

static const char *as_path(const struct parser *parser, const struct node *node)
{
    const char *path = json_string_value(node->value);
    if (!check_path(parser, node, path))
        return NULL;
    return settings_expand_path(parser->bases, path, parser->arena);
}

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

static bool check_variable(const struct parser *parser, const struct node *node, const char *name)
{
    const char *end = name;
    while (isalnum((unsigned char)*end) || *end == '_')
        end++;
    if (*name && !*end && !isdigit((unsigned char)*name))
        return true;
    return reject(parser, node,
                  "\"%.100s\" in \"%s\" is not a variable's name; use letters, digits and _, and "
                  "do not start with a digit",
                  name, node->name);
}

static const char *as_variable(const struct parser *parser, const struct node *node)
{
    const char *name = json_string_value(node->value);
    return check_variable(parser, node, name) ? arena_string(parser->arena, name) : NULL;
}

static const char *as_assignment(const struct parser *parser, const struct node *node)
{
    const char *name = node->place->key;
    if (!check_variable(parser, node, name))
        return NULL;
    return arena_printf(parser->arena, "%s=%s", name, json_string_value(node->value));
}

static void *destination(const struct parser *parser, const struct node *node)
{
    return (char *)parser->settings + node->key->offset;
}

static bool read_string(const struct parser *parser, const struct node *node)
{
    const char **string = destination(parser, node);
    return (*string = node->key->convert(parser, node)) != NULL;
}

/* Reads the items of a list, or the members of an object. */
static bool read_list(const struct parser *parser, const struct node *node)
{
    size_t count = json_array_size(node->value) + json_object_size(node->value);
    struct string_list *list = destination(parser, node);
    *list = (struct string_list){arena_new(parser->arena, const char *, count), count};

    void *member = json_object_iter(node->value);
    for (size_t i = 0; i < count; i++, member = json_object_iter_next(node->value, member)) {
        struct json_place place = {node->place, json_object_iter_key(member), i};
        json_t *value = member ? json_object_iter_value(member) : json_array_get(node->value, i);
        struct node item = {node->key, node->name, &place, value};
        if (!check_type(parser, &item, JSON_STRING) ||
            !(list->items[i] = node->key->convert(parser, &item)))
            return false;
    }
    return true;
}

bool settings_check_isolation(const char *setting, const char *kind, struct error *err)
{
    if (string_equal(kind, "auto") || string_equal(kind, "namespaces"))
        return true;
    if (string_equal(kind, "vm"))
        return fail(err,
                    "%s asks for \"vm\", which this version of Weir cannot provide; use \"auto\" "
                    "or \"namespaces\"",
                    setting);
    return fail(err, "%s cannot be \"%.100s\"; use \"auto\" or \"namespaces\"", setting, kind);
}

static bool read_isolation(const struct parser *parser, const struct node *node)
{
    return settings_check_isolation("\"isolation\"", json_string_value(node->value), parser->err) ||
           json_blame(parser->file, node->place, parser->err);
}

static bool read_unenforced(const struct parser *parser, const struct node *node)
{
    return json_object_size(node->value) == 0 ||
           reject(parser, node, "this version of Weir cannot enforce \"%s\"; remove the setting",
                  node->name);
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

static bool read_node(const struct parser *parser, const struct node *node)
{
    return check_type(parser, node, node->key->type) && node->key->read(parser, node);
}

static bool read_members(const struct parser *parser, const struct node *node)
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

#define INTO(member) offsetof(struct settings, member)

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

static const struct key top_keys[] = {
    {"policy", JSON_ARRAY, "[\"policy.dw\"]", read_list, as_path, INTO(policy)},
    {"grammars", JSON_ARRAY, "[\"tools.json\"]", read_list, as_path, INTO(grammars)},
    {"history", JSON_STRING, "\"~/team/history.db\"", read_string, as_path, INTO(history)},
    {"isolation", JSON_STRING, "\"auto\"", read_isolation},
    {"env", JSON_OBJECT, "{\"pass\": [\"EDITOR\"]}", read_members, .members = env_keys},
    {"files", JSON_OBJECT, "{\"read\": [\"~/data\"]}", read_members, .members = files_keys},
    {"limits", JSON_OBJECT, "{}", read_unenforced},
    {"network", JSON_OBJECT, "{}", read_unenforced},
    {"secrets", JSON_OBJECT, "{}", read_unenforced},
    {"mcp", JSON_OBJECT, "{}", read_unenforced},
    {0},
};

bool settings_parse(struct settings *settings, const struct json_file *file,
                    struct path_bases bases, struct arena *arena, struct error *err)
{
    static const struct key whole_file = {"", JSON_OBJECT, "{\"policy\": [\"policy.dw\"]}",
                                          read_members, .members = top_keys};
    *settings = (struct settings){0};
    cleanup_json json_t *top = json_parse_file(file->name, file->text, err);
    struct parser parser = {settings, file, bases, arena, err};
    return top && read_node(&parser, &(struct node){.key = &whole_file, .value = top});
}
