/* Values as the canonical JSON of records: keys and set members in byte order, no spaces, and only
 * quotes, backslashes and control characters escaped. */
#pragma once

#include <jansson.h>

#include "common/buffer.h"
#include "policy-lang/value.h"

/* Absent fields are left out, and a foreign value is written as it is spelt. */
void encode_value(struct buffer *out, struct value value);
/* `text` is valid UTF-8. */
void encode_string(struct buffer *out, struct span text);
/* The same form, but arrays keep their order and their repeats, and nulls stay. */
void encode_json(struct buffer *out, json_t *json);
/* A foreign value that is spelt so. */
struct value value_spelling_json(json_t *json, struct arena *arena);

/* Arrays become sets, and nulls are left out. A number with a fraction or an exponent is foreign,
 * and so is an object that stands for something unreadable. */
struct value value_from_json(json_t *json, struct arena *arena);
/* The same for text. Returns an absent value if it is malformed. */
struct value decode_value(struct span json, struct arena *arena);

/* Values from arbitrary bytes, by way of text_from_bytes. They may point into the originals. */
struct value value_from_bytes(const char *bytes, struct arena *arena);
/* Absent for NULL or "". */
struct value value_or_absent(const char *bytes, struct arena *arena);
struct value set_from_bytes(const char *const *strings, size_t count, struct arena *arena);

/* Stored as a set is, but in the order given. It is no value for a policy. */
static inline struct value value_list(const struct value *items, size_t count)
{
    return (struct value){VALUE_SET, .set = {items, count}};
}

/* A record's string field with a NUL after it, or "". */
const char *string_field(struct value record, const char *name, struct arena *arena);

#define FIELD(name, ...) ((struct field){SPAN(name), __VA_ARGS__})
struct value record_from_fields(const struct field *fields, size_t count, struct arena *arena);
#define RECORD_OF(arena, ...)                               \
    record_from_fields((const struct field[]){__VA_ARGS__}, \
                       COUNT_OF(((const struct field[]){__VA_ARGS__})), arena)
