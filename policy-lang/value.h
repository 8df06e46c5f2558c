/* Cedar's values. They are immutable, and point into memory that their maker keeps alive. */
#pragma once

#include <stdint.h>

#include "common/arena.h"

enum value_type {
    VALUE_ABSENT, /* all zeroes */
    VALUE_BOOL,
    VALUE_LONG,
    VALUE_STRING,
    VALUE_SET,
    VALUE_RECORD,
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

/* These sort the array in place and keep it. A set drops its duplicates. */
struct value value_set(struct value *items, size_t count);
struct value value_record(struct field *fields, size_t count);

/* Absent if `record` is no record or lacks the field. */
struct value value_field(struct value record, struct span name);
