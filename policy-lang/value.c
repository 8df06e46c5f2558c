#include "policy-lang/value.h"

#include "common/text/fold.h"

#include <inttypes.h>
#include <sys/param.h>

#include "common/order.h"
#include "common/text/text.h"

enum {
    DESCRIBED_BYTES = 120,
    DESCRIBED_ITEMS = 4,
};

static int compare_numbers(int64_t a, int64_t b)
{
    return ORDER(a, b);
}

static int compare_sets(const struct value *a, const struct value *b)
{
    int order = compare_numbers(a->set.count, b->set.count);
    for (size_t i = 0; !order && i < a->set.count; i++)
        order = value_compare(&a->set.items[i], &b->set.items[i]);
    return order;
}

static int compare_records(const struct value *a, const struct value *b)
{
    int order = compare_numbers(a->record.count, b->record.count);
    for (size_t i = 0; !order && i < a->record.count; i++) {
        const struct field *left = &a->record.fields[i], *right = &b->record.fields[i];
        order = span_compare(left->name, right->name) ?: value_compare(&left->value, &right->value);
    }
    return order;
}

int value_compare(const struct value *a, const struct value *b)
{
    if (a->type != b->type)
        return compare_numbers(a->type, b->type);
    switch (a->type) {
    case VALUE_ABSENT:
        return 0;
    case VALUE_BOOL:
        return a->boolean - b->boolean;
    case VALUE_STRING:
    case VALUE_FOREIGN:
        return span_compare(a->string, b->string);
    case VALUE_SET:
        return compare_sets(a, b);
    case VALUE_RECORD:
        return compare_records(a, b);
    case VALUE_ENTITY:
        return span_compare(a->entity.id, b->entity.id)
                   ?: span_compare(a->entity.type, b->entity.type);
    case VALUE_IP:
        return memcmp(&a->ip, &b->ip, sizeof a->ip);
    default:
        return compare_numbers(a->number, b->number);
    }
}

static int order_values(const void *a, const void *b)
{
    return value_compare(a, b);
}

static int order_fields(const void *a, const void *b)
{
    return span_compare(((const struct field *)a)->name, ((const struct field *)b)->name);
}

struct value value_set(struct value *items, size_t count)
{
    if (count > 1)
        qsort(items, count, sizeof *items, order_values);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (!kept || value_compare(&items[kept - 1], &items[i]))
            items[kept++] = items[i];
    return (struct value){.type = VALUE_SET, .set = {items, kept}};
}

struct value value_record(struct field *fields, size_t count)
{
    if (count > 1)
        qsort(fields, count, sizeof *fields, order_fields);
    return (struct value){.type = VALUE_RECORD, .record = {fields, count}};
}

static const struct field *find_field(const struct value *record, struct span name)
{
    enum {
        FEW = 24
    }; /* up to here, skipping names by their sizes beats bisecting */
    if (record->type != VALUE_RECORD)
        return NULL;
    const struct field *fields = record->record.fields;
    if (record->record.count > FEW)
        return bsearch(&(struct field){name}, fields, record->record.count, sizeof *fields,
                       order_fields);
    for (size_t i = 0; i < record->record.count; i++)
        if (span_equal(fields[i].name, name))
            return &fields[i];
    return NULL;
}

struct value value_field(struct value record, struct span name)
{
    const struct field *field = find_field(&record, name);
    return field ? field->value : (struct value){0};
}

bool value_has_lookalike(struct value record, struct span name)
{
    for (size_t i = 0; record.type == VALUE_RECORD && i < record.record.count; i++)
        if (keys_alike(record.record.fields[i].name, name))
            return true;
    return false;
}

struct value value_with_field(struct arena *arena, struct value record, struct span name,
                              struct value value)
{
    const struct field *field = find_field(&record, name);
    if (!field)
        return record;
    struct field *fields =
        arena_copy(arena, record.record.fields, record.record.count, sizeof *fields);
    fields[field - record.record.fields].value = value;
    record.record.fields = fields;
    return record;
}

bool value_set_contains(const struct value *set, const struct value *item)
{
    return set->set.count &&
           bsearch(item, set->set.items, set->set.count, sizeof *item, order_values);
}

bool names_action_type(struct span type)
{
    const struct span ending = SPAN("::Action");
    return type.size > ending.size ? span_equal(span_after(type, type.size - ending.size), ending)
                                   : span_is(type, "Action");
}

const char *value_type_name(enum value_type type)
{
    static const char *const names[] = {
        [VALUE_ABSENT] = "value",      [VALUE_BOOL] = "Bool",
        [VALUE_LONG] = "Long",         [VALUE_STRING] = "String",
        [VALUE_SET] = "Set",           [VALUE_RECORD] = "Record",
        [VALUE_ENTITY] = "entity",     [VALUE_DATETIME] = "datetime",
        [VALUE_DURATION] = "duration", [VALUE_DECIMAL] = "decimal",
        [VALUE_IP] = "ipaddr",         [VALUE_FOREIGN] = "value of no Cedar type",
    };
    return names[type];
}

static void describe_text(struct buffer *out, struct span text, const char *quote)
{
    struct span shown = utf8_prefix(text, DESCRIBED_BYTES);
    buffer_add_string(out, quote);
    text_add_printable(out, shown, ESCAPE_NEWLINES);
    buffer_printf(out, "%s%s", shown.size < text.size ? "..." : "", quote);
}

static void describe_set(struct buffer *out, const struct value *set)
{
    buffer_add_char(out, '[');
    for (size_t i = 0; i < set->set.count; i++) {
        buffer_add_string(out, i ? ", " : "");
        if (i == DESCRIBED_ITEMS || set->set.items[i].type == VALUE_SET) {
            buffer_add_string(out, "...");
            break;
        }
        value_describe(out, &set->set.items[i]);
    }
    buffer_add_char(out, ']');
}

void value_describe(struct buffer *out, const struct value *value)
{
    switch (value->type) {
    case VALUE_BOOL:
        buffer_add_string(out, value->boolean ? "true" : "false");
        break;
    case VALUE_LONG:
        buffer_printf(out, "%" PRId64, value->number);
        break;
    case VALUE_STRING:
    case VALUE_FOREIGN:
        describe_text(out, value->string, value->type == VALUE_STRING ? "\"" : "");
        break;
    case VALUE_ENTITY:
        buffer_printf(out, "%.*s::", SPAN_ARG(value->entity.type));
        describe_text(out, value->entity.id, "\"");
        break;
    case VALUE_SET:
        describe_set(out, value);
        break;
    default:
        buffer_printf(out, "a %s", value_type_name(value->type));
    }
}

const char *value_text(struct arena *arena, const struct value *value)
{
    cleanup_buffer struct buffer text = {0};
    value_describe(&text, value);
    return arena_span(arena, buffer_span(&text));
}

int64_t value_number_in(struct value record, const char *name)
{
    struct value field = value_field(record, span_of(name));
    return field.type == VALUE_LONG ? field.number : 0;
}
