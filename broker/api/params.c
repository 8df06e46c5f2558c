#include "broker/api/params.h"

#include "common/text/text.h"

static const char *plain_string(json_t *json)
{
    const char *string = json_string_value(json);
    return string && strlen(string) == json_string_length(json) ? string : NULL;
}

static bool read_bytes(json_t *json, struct span *bytes, struct arena *arena)
{
    *bytes = (struct span){json_string_value(json), json_string_length(json)};
    cleanup_buffer struct buffer decoded = {0};
    if (!bytes->data && wire_to_bytes(json, &decoded))
        *bytes = (struct span){arena_span(arena, buffer_span(&decoded)), decoded.size};
    return bytes->data;
}

const char *params_word(json_t *json, struct arena *arena)
{
    struct span bytes;
    return read_bytes(json, &bytes, arena) && strlen(bytes.data) == bytes.size ? bytes.data : NULL;
}

static bool read_strings(json_t *json, struct string_list *list, struct arena *arena)
{
    list->count = json_array_size(json);
    list->items = arena_new(arena, const char *, list->count + 1);
    for (size_t i = 0; i < list->count; i++) {
        if (!(list->items[i] = params_word(json_array_get(json, i), arena)))
            return false;
    }
    return json_is_array(json);
}

static bool read_seconds(json_t *json, int64_t *milliseconds)
{
    double seconds = json_number_value(json);
    if (seconds <= 0 || seconds > 1e9)
        return false;
    int64_t microseconds = (int64_t)(seconds * 1e6) ?: 1;
    *milliseconds = (microseconds + 999) / 1000;
    return true;
}

/* Returns what it should have been, or NULL. */
static const char *read_one(const struct param *param, json_t *json, struct arena *arena)
{
    if (param->string && !(*param->string = plain_string(json)))
        return "a string with no NUL in it";
    if (param->word && !(*param->word = params_word(json, arena)))
        return "a string with no NUL in it";
    if (param->strings && !read_strings(json, param->strings, arena))
        return "a list of strings with no NUL in them";
    if (param->bytes && !read_bytes(json, param->bytes, arena))
        return "a string, or {\"base64\": \"...\"}";
    if (param->flag && !json_is_boolean(json))
        return "true or false";
    if (param->number && (!json_is_integer(json) || json_integer_value(json) < 0))
        return "a whole number, 0 or more";
    if (param->milliseconds && !read_seconds(json, param->milliseconds))
        return "a number of seconds, above 0 and up to 1e9";
    if (param->object && !json_is_object(json))
        return "an object";
    if (param->flag)
        *param->flag = json_is_true(json);
    if (param->number)
        *param->number = json_integer_value(json);
    if (param->object || param->json)
        *(param->object ?: param->json) = json;
    return NULL;
}

static bool check_known(const struct rpc *rpc, const char *key, const struct param *table,
                        struct error *err)
{
    for (const struct param *param = table; param->name; param++) {
        if (string_equal(param->name, key))
            return true;
    }
    struct suggestion nearest = {.word = span_of(key)};
    for (; table->name; table++)
        suggestion_offer(&nearest, span_of(table->name));
    error_set(err, "%s takes no \"%.100s\"", rpc->method->name, key);
    if (nearest.best.size)
        error_append(err, "; did you mean \"%.*s\"?", SPAN_ARG(nearest.best));
    return false;
}

bool params_read(struct rpc *rpc, const struct param *table, struct error *err)
{
    const char *key;
    json_t *json;
    json_object_foreach (rpc->params, key, json) {
        if (!check_known(rpc, key, table, err))
            return false;
    }
    for (const struct param *param = table; param->name; param++) {
        json = json_object_get(rpc->params, param->name);
        bool is_given = json && !json_is_null(json);
        if (!is_given && param->need == REQUIRED)
            return fail(err, "%s needs \"%s\"", rpc->method->name, param->name);
        const char *expected = is_given ? read_one(param, json, &rpc->arena) : NULL;
        if (expected)
            return fail(err, "\"%s\" must be %s", param->name, expected);
    }
    return true;
}
