/* Whatever a record holds, a synopsis reads within it, and finds any part of a command again. */
#include "broker/history/encoding.h"
#include "broker/history/index/synopsis.h"
#include "common/text/text.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* With no session, nothing is looked up. */
static void add(struct synopsis *synopsis, const char *action, struct span json)
{
    const struct record record = {1, RECORD_ALLOWED, .name = span_of(action), json, json};
    struct error err;
    if (!synopsis_add(synopsis, &record, &(struct synopsis_writer){0}, &err))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span bytes = {size ? (const char *)data : "", size};
    add(&(struct synopsis){0}, SHELL_EXEC, bytes);
    add(&(struct synopsis){0}, HTTP_REQUEST, bytes);
    add(&(struct synopsis){0}, MCP_CALL, bytes);

    cleanup_arena struct arena arena = {0};
    cleanup_buffer struct buffer body = {0};
    bytes.size = size < 100 ? size : 100;
    const char *command = text_from_bytes(&arena, arena_span(&arena, bytes));
    struct value text = value_string(span_of(command));
    encode_value(&body, RECORD_OF(&arena, FIELD("caller", text), FIELD("command", text)));
    struct synopsis synopsis = {0};
    add(&synopsis, SHELL_EXEC, buffer_span(&body));
    struct wish wish = {.text = command + strlen(command) / 3};
    if (!synopsis_try(&synopsis, probe_for(&wish, &arena)))
        abort();
    return 0;
}
