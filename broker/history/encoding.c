#include "broker/history/encoding.h"

#include <float.h>
#include <stdio.h>

#include "broker/history/plain_json.h"
#include "common/members.h"
#include "common/messages/mcp.h"
#include "common/order.h"
#include "common/text/text.h"

/* How many bytes need no escape. Sixteen are tried at once, since this may be a command's output.
 */
static size_t plain_size(struct span text)
{
    size_t size = 0;
    for (unsigned char __attribute__((vector_size(16))) block; size + sizeof block <= text.size;
         size += sizeof block) {
        memcpy(&block, text.data + size, sizeof block);
        __auto_type special = (block < ' ') | (block == '"') | (block == '\\');
        uint64_t halves[2];
        memcpy(halves, &special, sizeof halves);
        if (halves[0] | halves[1])
            break;
    }
    while (size < text.size && (unsigned char)text.data[size] >= ' ' && text.data[size] != '"' &&
           text.data[size] != '\\')
        size++;
    return size;
}

void encode_string(struct buffer *out, struct span text)
{
    buffer_add_char(out, '"');
    for (size_t plain; (plain = plain_size(text)) < text.size; text = span_after(text, plain + 1)) {
        unsigned char c = text.data[plain];
        const char control[] = {'\\', 'u', '0', '0', '0' + (c >> 4), "0123456789abcdef"[c & 15]};
        char *next = mempcpy(buffer_reserve(out, plain + sizeof control), text.data, plain);
        next =
            c < ' ' ? mempcpy(next, control, sizeof control) : mempcpy(next, (char[]){'\\', c}, 2);
        buffer_resize(out, next - out->data);
    }
    buffer_add(out, text.data, text.size);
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

/* printf would take a fifth of the time for a call with many numbers. */
static void encode_long(struct buffer *out, int64_t number)
{
    char text[sizeof "-9223372036854775808"], *end = text + sizeof text, *start = end;
    uint64_t rest = number < 0 ? -(uint64_t)number : (uint64_t)number;
    do {
        *--start = (char)('0' + rest % 10);
    } while (rest /= 10);
    if (number < 0)
        *--start = '-';
    buffer_add(out, start, end - start);
}

void encode_value(struct buffer *out, struct value value)
{
    switch (value.type) {
    case VALUE_BOOL:
        buffer_add_string(out, value.boolean ? "true" : "false");
        break;
    case VALUE_LONG:
        encode_long(out, value.number);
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
    case VALUE_FOREIGN:
        buffer_add(out, value.string.data, value.string.size);
        break;
    default:
        buffer_add_string(out, "null");
    }
}

/* As short as reads back the same, and never so that it reads as an integer. */
static void encode_real(struct buffer *out, double real)
{
    char text[32];
    for (int digits = DBL_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, real);
        if (strtod(text, NULL) == real)
            break;
    }
    buffer_printf(out, "%s%s", text, strpbrk(text, ".e") ? "" : ".0");
}

static void encode_object(struct buffer *out, json_t *object)
{
    cleanup_vec string_vec keys = {0};
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at))
        vec_push(&keys, json_object_iter_key(at));
    sort_strings(&keys);
    buffer_add_char(out, '{');
    VEC_EACH (key, &keys) {
        if (key > keys.items)
            buffer_add_char(out, ',');
        encode_string(out, span_of(*key));
        buffer_add_char(out, ':');
        encode_json(out, json_object_get(object, *key));
    }
    buffer_add_char(out, '}');
}

static void encode_array(struct buffer *out, json_t *array)
{
    buffer_add_char(out, '[');
    for (size_t i = 0; i < json_array_size(array); i++) {
        if (i)
            buffer_add_char(out, ',');
        encode_json(out, json_array_get(array, i));
    }
    buffer_add_char(out, ']');
}

void encode_json(struct buffer *out, json_t *json)
{
    if (json_is_object(json))
        encode_object(out, json);
    else if (json_is_array(json))
        encode_array(out, json);
    else if (json_is_string(json))
        encode_string(out, span_of_json(json));
    else if (json_is_integer(json))
        encode_value(out, value_long(json_integer_value(json)));
    else if (json_is_real(json))
        encode_real(out, json_real_value(json));
    else
        encode_value(out, json_is_null(json) ? (struct value){0} : value_bool(json_is_true(json)));
}

static struct span copy_span(const char *data, size_t size, struct arena *arena)
{
    return (struct span){arena_span(arena, (struct span){data, size}), size};
}

struct value value_spelling_json(json_t *json, struct arena *arena)
{
    cleanup_buffer struct buffer text = {0};
    encode_json(&text, json);
    return value_foreign(copy_span(text.data, text.size, arena));
}

struct value value_from_json(json_t *json, struct arena *arena)
{
    size_t count = 0;
    json_t *member;
    if (json_is_real(json) ||
        (json_object_size(json) == 1 && json_object_get(json, UNREADABLE_KEY)))
        return value_spelling_json(json, arena);
    if (json_is_object(json)) {
        struct field *fields = arena_new(arena, struct field, json_object_size(json));
        const char *name;
        json_object_foreach (json, name, member) {
            if (!json_is_null(member))
                fields[count++] = (struct field){copy_span(name, strlen(name), arena),
                                                 value_from_json(member, arena)};
        }
        return value_record(fields, count);
    }
    if (json_is_array(json)) {
        struct value *items = arena_new(arena, struct value, json_array_size(json));
        size_t index;
        json_array_foreach (json, index, member) {
            if (!json_is_null(member))
                items[count++] = value_from_json(member, arena);
        }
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
    struct value plain = plain_json_decode(json, arena);
    if (plain.type != VALUE_ABSENT)
        return plain;
    json_auto_t *parsed = json_loadb(json.data, json.size, JSON_ALLOW_NUL, NULL);
    return value_from_json(parsed, arena);
}

struct value value_from_bytes(const char *bytes, struct arena *arena)
{
    return value_string(span_of(text_from_bytes(arena, bytes)));
}

struct value value_or_absent(const char *bytes, struct arena *arena)
{
    return bytes && *bytes ? value_from_bytes(bytes, arena) : (struct value){0};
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
