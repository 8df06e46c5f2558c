#include "broker/history/inputs.h"

#include "broker/history/encoding.h"

#define NAMED(literal)               \
    {                                \
        literal, sizeof(literal) - 1 \
    }
#define TEXT(literal)                          \
    {                                          \
        VALUE_STRING, .string = NAMED(literal) \
    }

/* In the order of a record's fields. */
static const struct usual {
    struct field field;
    bool ends_with_program;
} usuals[] = {
    {{NAMED("ancestor_effects"), {VALUE_SET}}},
    {{NAMED("ancestors"), {VALUE_SET}}},
    {{NAMED("args"), {VALUE_SET}}},
    {{NAMED("caller"), TEXT("")}},
    {{NAMED("cwd"), TEXT(".")}},
    {{NAMED("effect"), TEXT("")}},
    {{NAMED("flags"), {VALUE_SET}}},
    {{NAMED("name"), TEXT("")}, true},
    {{NAMED("operation"), TEXT("")}},
    {{NAMED("program_path"), TEXT("/usr/bin/")}, true},
    {{NAMED("script"), TEXT("")}},
    {{NAMED("self_reported"), {VALUE_BOOL}}},
    {{NAMED("subcommand"), TEXT("")}},
};

static const struct usual *usual_for(struct span name)
{
    for (size_t i = 0; i < COUNT_OF(usuals); i++)
        if (span_equal(usuals[i].field.name, name))
            return &usuals[i];
    return NULL;
}

static struct value usual_value(const struct usual *usual, struct value input, struct arena *arena)
{
    if (!usual->ends_with_program)
        return usual->field.value;
    struct span start = usual->field.value.string, end = value_field(input, SPAN("program")).string;
    char *text = arena_new(arena, char, start.size + end.size + 1);
    memcpy(mempcpy(text, start.data, start.size), end.data, end.size);
    return value_string((struct span){text, start.size + end.size});
}

static bool is_command(struct span action, struct value input)
{
    return span_is(action, SHELL_EXEC) && input.type == VALUE_RECORD &&
           value_field(input, SPAN("program")).type == VALUE_STRING;
}

void input_encode(struct buffer *out, const char *action, struct value input)
{
    cleanup_arena struct arena arena = {0};
    struct value stored = input;
    if (is_command(span_of(action), input)) {
        struct field *kept = arena_new(&arena, struct field, input.record.count);
        stored.record.fields = kept;
        stored.record.count = 0;
        for (size_t i = 0; i < input.record.count; i++) {
            const struct field *field = &input.record.fields[i];
            const struct usual *usual = usual_for(field->name);
            struct value value = usual ? usual_value(usual, input, &arena) : (struct value){0};
            if (!usual || value_compare(&value, &field->value) != 0)
                kept[stored.record.count++] = *field;
        }
    }
    encode_value(out, stored);
}

struct value input_decode(const struct record *request, struct arena *arena)
{
    struct value stored = decode_value(request->body, arena);
    if (!is_command(request->name, stored))
        return stored;
    struct field *all = arena_new(arena, struct field, stored.record.count + COUNT_OF(usuals));
    const struct field *next = stored.record.fields, *end = next + stored.record.count;
    size_t count = 0;
    for (const struct usual *usual = usuals; usual < usuals + COUNT_OF(usuals); usual++) {
        int order = 1;
        while (order && next < end && (order = span_compare(next->name, usual->field.name)) <= 0)
            all[count++] = *next++;
        if (order)
            all[count++] = (struct field){usual->field.name, usual_value(usual, stored, arena)};
    }
    while (next < end)
        all[count++] = *next++;
    return (struct value){VALUE_RECORD, .record = {all, count}};
}

struct span input_as_json(const struct record *request, struct arena *arena)
{
    if (!span_is(request->name, SHELL_EXEC))
        return request->body;
    cleanup_buffer struct buffer json = {0};
    encode_value(&json, input_decode(request, arena));
    return span_of(arena_span(arena, buffer_span(&json)));
}

bool input_may_omit(struct field field)
{
    const struct usual *usual = usual_for(field.name);
    return usual &&
           (usual->ends_with_program || value_compare(&usual->field.value, &field.value) == 0);
}
