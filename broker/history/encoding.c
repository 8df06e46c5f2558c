#include "broker/history/encoding.h"

#include <jansson.h>

#include "common/text.h"

void encode_string(struct buffer *out, struct span text)
{
    buffer_add_char(out, '"');
    size_t done = 0;
    for (size_t i = 0; i < text.size; i++) {
        unsigned char c = text.data[i];
        if (c >= ' ' && c != '"' && c != '\\')
            continue;
        buffer_add(out, text.data + done, i - done);
        done = i + 1;
        buffer_add_string(out, c < ' ' ? "\\u00" : "\\");
        if (c < ' ')
            text_add_hex(out, &c, 1);
        else
            buffer_add_char(out, c);
    }
    buffer_add(out, text.data + done, text.size - done);
    buffer_add_char(out, '"');
}

static void encode_set(struct buffer *out, struct value set)
{
    buffer_add_char(out, '[');
    for (size_t i = 0; i < set.set.count; i++) {
        if (i)
            buffer_add_char(out, ',');
        encode_value(out, set.set.items[i]);
    }
    buffer_add_char(out, ']');
}

static void encode_record(struct buffer *out, struct value record)
{
    buffer_add_char(out, '{');
    size_t start = out->size;
    for (size_t i = 0; i < record.record.count; i++) {
        const struct field *field = &record.record.fields[i];
        if (field->value.type == VALUE_ABSENT)
            continue;
        if (out->size > start)
            buffer_add_char(out, ',');
        encode_string(out, field->name);
        buffer_add_char(out, ':');
        encode_value(out, field->value);
    }
    buffer_add_char(out, '}');
}

void encode_value(struct buffer *out, struct value value)
{
    switch (value.type) {
    case VALUE_BOOL:
        buffer_add_string(out, value.boolean ? "true" : "false");
        break;
    case VALUE_LONG:
        buffer_printf(out, "%lld", (long long)value.number);
        break;
    case VALUE_STRING:
        encode_string(out, value.string);
        break;
    case VALUE_SET:
        encode_set(out, value);
        break;
    case VALUE_RECORD:
        encode_record(out, value);
        break;
    default:
        buffer_add_string(out, "null");
    }
}

static struct span copy_span(const char *data, size_t size, struct arena *arena)
{
    return (struct span){arena_span(arena, (struct span){data, size}), size};
}

static struct value convert(json_t *json, struct arena *arena)
{
    size_t count = 0;
    json_t *member;
    if (json_is_object(json)) {
        struct field *fields = arena_new(arena, struct field, json_object_size(json));
        const char *name;
        json_object_foreach (json, name, member)
            fields[count++] =
                (struct field){copy_span(name, strlen(name), arena), convert(member, arena)};
        return value_record(fields, count);
    }
    if (json_is_array(json)) {
        struct value *items = arena_new(arena, struct value, json_array_size(json));
        json_array_foreach (json, count, member)
            items[count] = convert(member, arena);
        return value_set(items, count);
    }
    if (json_is_string(json))
        return value_string(copy_span(json_string_value(json), json_string_length(json), arena));
    if (json_is_integer(json))
        return value_long(json_integer_value(json));
    return json_is_boolean(json) ? value_bool(json_is_true(json)) : (struct value){0};
}

struct value decode_value(struct span json, struct arena *arena)
{
    json_auto_t *parsed = json_loadb(json.data, json.size, JSON_ALLOW_NUL, NULL);
    return convert(parsed, arena);
}

struct value value_from_bytes(const char *bytes, struct arena *arena)
{
    return value_string(span_of(text_from_bytes(arena, bytes)));
}

struct value set_from_bytes(const char *const *strings, size_t count, struct arena *arena)
{
    struct value *items = arena_new(arena, struct value, count);
    for (size_t i = 0; i < count; i++)
        items[i] = value_from_bytes(strings[i], arena);
    return value_set(items, count);
}

const char *string_field(struct value record, const char *name, struct arena *arena)
{
    struct value field = value_field(record, span_of(name));
    return field.type == VALUE_STRING ? arena_span(arena, field.string) : "";
}

struct value record_from_fields(const struct field *fields, size_t count, struct arena *arena)
{
    struct field *copy = arena_new(arena, struct field, count);
    return value_record(memcpy(copy, fields, count * sizeof *fields), count);
}
