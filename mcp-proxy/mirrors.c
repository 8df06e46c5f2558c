#include "mcp-proxy/mirrors.h"

#include <ctype.h>
#include <strings.h>

#include "common/text/text.h"

enum {
    MAX_MIRRORING_TOOLS = 1000,
    MAX_PATH_KEYS = 16,
    MAX_PATHS_BYTES = 16 << 10,
};

struct search {
    struct json path[MAX_PATH_KEYS];
    size_t count;
    struct buffer paths;
    struct buffer scratch;
};

static void add_path(struct search *search, struct span header, size_t depth)
{
    size_t start = search->paths.size;
    buffer_put_bytes(&search->paths, header);
    buffer_put_int(&search->paths, depth);
    for (size_t i = 0; i < depth; i++)
        buffer_put_bytes(&search->paths, json_bytes(search->path[i], &search->scratch));
    if (search->paths.size > MAX_PATHS_BYTES)
        buffer_resize(&search->paths, start);
    search->count++;
}

static void search_schema(struct search *search, struct json schema, size_t depth)
{
    struct span header = json_bytes(json_member(schema, "x-mcp-header"), &search->scratch);
    if (depth > 0 && is_http_token(header) && search->count < MAX_MIRRORS)
        add_path(search, header, depth);
    if (depth == MAX_PATH_KEYS)
        return;
    struct json properties = json_member(schema, "properties");
    EACH_MEMBER (property, properties) {
        search->path[depth] = property.key;
        search_schema(search, property.value, depth + 1);
    }
}

struct check {
    struct arena arena;
    const char *headers[MAX_MIRRORS];
    size_t count;
    const char *fault; /* the first, or NULL */
};

static const char *check_annotation(struct check *check, struct json schema, struct json annotation)
{
    const char *header = json_text(annotation, &check->arena);
    struct json type = json_member(schema, "type");
    if (!header || !is_http_token(span_of(header)))
        return "is not a header's name";
    if (json_is(type, "number") || json_is(type, "object") || json_is(type, "array"))
        return "is on a parameter that is no string, integer or boolean";
    for (size_t i = 0; i < check->count; i++) {
        if (strcasecmp(check->headers[i], header) == 0)
            return "is used twice";
    }
    if (check->count == MAX_MIRRORS)
        return "is one of more than 64";
    check->headers[check->count++] = header;
    return NULL;
}

/* `depth` counts the `properties` that alone lead here from the root, or is -1. */
static void check_schema(struct check *check, struct json schema, int depth)
{
    static const char *const with_schemas[] = {
        "items", "prefixItems", "contains", "additionalProperties",
        "oneOf", "anyOf",       "allOf",    "not",
        "if",    "then",        "else",     NULL};
    static const char *const with_named[] = {"properties",  "patternProperties", "$defs",
                                             "definitions", "dependentSchemas",  NULL};
    EACH_ELEMENT (each, schema)
        check_schema(check, each.value, -1);
    EACH_MEMBER (member, schema) {
        if (check->fault)
            return;
        const char *key = json_text(member.key, &check->arena) ?: "";
        if (string_equal(key, "x-mcp-header")) {
            check->fault = depth <= 0              ? "is not on a plain property"
                           : depth > MAX_PATH_KEYS ? "is more than 16 properties deep"
                                                   : check_annotation(check, schema, member.value);
        } else if (string_is_among(key, with_schemas)) {
            check_schema(check, member.value, -1);
        } else if (string_is_among(key, with_named)) {
            int below = depth >= 0 && string_equal(key, "properties") ? depth + 1 : -1;
            EACH_MEMBER (inner, member.value)
                check_schema(check, inner.value, below);
        }
    }
}

const char *mirrors_check(struct json definition)
{
    struct check check = {0};
    check_schema(&check, json_member(definition, "inputSchema"), 0);
    arena_free(&check.arena);
    return check.fault;
}

void mirrors_learn(struct tool_list *tools, const char *name, struct json definition)
{
    VEC_EACH (mirror, &tools->mirrors)
        if (string_equal(mirror->tool, name)) {
            free(mirror->tool);
            buffer_free(&mirror->paths);
            vec_remove(&tools->mirrors, mirror);
            break;
        }
    struct search search = {0};
    search_schema(&search, json_member(definition, "inputSchema"), 0);
    if (search.paths.size && tools->mirrors.count < MAX_MIRRORING_TOOLS) {
        struct mirror mirror = {copy_string(name)};
        buffer_add(&mirror.paths, search.paths.data, search.paths.size);
        vec_push(&tools->mirrors, mirror);
    }
    buffer_free(&search.paths);
    buffer_free(&search.scratch);
}

void mirrors_free(struct tool_list *tools)
{
    VEC_EACH (mirror, &tools->mirrors) {
        free(mirror->tool);
        buffer_free(&mirror->paths);
    }
    free(tools->mirrors.items);
}

size_t mirrors_find(const struct tool_list *tools, struct json params,
                    struct mirrored found[MAX_MIRRORS])
{
    cleanup_buffer struct buffer scratch = {0};
    struct span name = json_bytes(json_member(params, "name"), &scratch);
    struct reader paths = {0};
    VEC_EACH (mirror, &tools->mirrors)
        if (span_is(name, mirror->tool))
            paths.rest = buffer_span(&mirror->paths);
    size_t count = 0;
    for (; paths.rest.size; count++) {
        found[count] = (struct mirrored){reader_string(&paths), json_member(params, "arguments")};
        for (int64_t keys = reader_int(&paths); keys > 0; keys--)
            found[count].value = json_find(found[count].value, reader_bytes(&paths));
    }
    return count;
}
