/* Cedar's values. They are immutable, and point into memory that their maker keeps alive. */
#pragma once

#include <stdint.h>

#include "common/arena.h"
#include "common/buffer.h"

enum value_type {
    VALUE_ABSENT, /* all zeroes */
    VALUE_BOOL,
    VALUE_LONG,
    VALUE_STRING,
    VALUE_SET,
    VALUE_RECORD,
    VALUE_ENTITY,
    VALUE_DATETIME, /* `number` is milliseconds since 1970 */
    VALUE_DURATION, /* `number` is milliseconds */
    VALUE_DECIMAL,  /* `number` is ten-thousandths */
    VALUE_IP,
    /* A member of an open record that Cedar has no type for, such as 500.5. `string` spells it. A
     * rule that reads it fails to evaluate. */
    VALUE_FOREIGN,
};

struct ip_range {
    uint8_t size; /* of the address: 4 or 16 */
    uint8_t address[16];
    uint8_t prefix;
};

struct value {
    enum value_type type;
    union {
        bool boolean;
        int64_t number;
        struct span string; /* valid UTF-8 */
        struct {
            const struct value *items; /* sorted, distinct; strings by their bytes */
            size_t count;
        } set;
        struct {
            const struct field *fields; /* sorted by the bytes of their names, distinct */
            size_t count;
        } record;
        struct {
            struct span type;
            struct span id;
        } entity;
        struct ip_range ip;
    };
};

struct field {
    struct span name;
    struct value value;
};

static inline struct value value_bool(bool boolean)
{
    return (struct value){.type = VALUE_BOOL, .boolean = boolean};
}

static inline struct value value_long(int64_t number)
{
    return (struct value){.type = VALUE_LONG, .number = number};
}

static inline struct value value_string(struct span string)
{
    return (struct value){.type = VALUE_STRING, .string = string};
}

static inline struct value value_foreign(struct span spelling)
{
    return (struct value){.type = VALUE_FOREIGN, .string = spelling};
}

static inline struct value value_entity(struct span type, struct span id)
{
    return (struct value){.type = VALUE_ENTITY, .entity = {type, id}};
}

/* These sort the array in place and keep it. A set drops its duplicates. */
struct value value_set(struct value *items, size_t count);
struct value value_record(struct field *fields, size_t count);

/* Absent if `record` is no record or lacks the field. */
struct value value_field(struct value record, struct span name);
/* 0 if the field is absent or no Long. */
int64_t value_number_in(struct value record, const char *name);
/* For a field that `record` lacks: whether it has one that a server could take for that. */
bool value_has_lookalike(struct value record, struct span name);
/* A copy of `record` in which the field, if it is there, holds `value`. */
struct value value_with_field(struct arena *arena, struct value record, struct span name,
                              struct value value);

/* Whether Cedar's `<` takes it. */
static inline bool value_type_is_ordered(enum value_type type)
{
    return type == VALUE_LONG || type == VALUE_DATETIME || type == VALUE_DURATION;
}

/* A total order over values of all types. */
int value_compare(const struct value *a, const struct value *b);
bool value_set_contains(const struct value *set, const struct value *item);

/* Whether the entities of that type are actions. */
bool names_action_type(struct span type);

const char *value_type_name(enum value_type type);
/* For a message: on one line, and cut short if it is long. */
void value_describe(struct buffer *out, const struct value *value);
const char *value_text(struct arena *arena, const struct value *value);
