/* Whatever the quick reader of records takes, it must read as the full one does. So it is with a
 * command's input, which has its usual fields put back. */
#include "broker/history/encoding.h"
#include "broker/history/inputs.h"
#include "broker/history/plain_json.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void compare(struct span text, struct arena *arena)
{
    struct value quick = plain_json_decode(text, arena);
    if (quick.type == VALUE_ABSENT)
        return;
    json_auto_t *parsed = json_loadb(text.data, text.size, JSON_ALLOW_NUL, NULL);
    struct value full = value_from_json(parsed, arena);
    if (value_compare(&quick, &full))
        abort();
}

static void check_input(const char *fields, struct arena *arena)
{
    const char *body = arena_printf(arena, "{\"program\":\"a\"%s}", fields);
    const struct record request = {.name = SPAN("shell:exec"), .body = span_of(body)};
    struct value input = input_decode(&request, arena);
    if (input.type == VALUE_ABSENT)
        return;
    struct value again = decode_value(input_as_json(&request, arena), arena);
    if (value_compare(&input, &again))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    cleanup_arena struct arena arena = {0};
    struct span text = {(const char *)data, size};
    compare(text, &arena);
    compare(span_of(arena_printf(&arena, "{\"a\":[%s],\"b\":true}", arena_span(&arena, text))),
            &arena);
    check_input(arena_span(&arena, text), &arena);
    check_input(arena_printf(&arena, ",\"args\":%s", arena_span(&arena, text)), &arena);
    return 0;
}
