/* The messages that the broker takes from a sandbox, and their text on its way into a record. */
#include "broker/history/encoding.h"
#include "common/path.h"
#include "common/protocol.h"
#include "common/text.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_text(const char *bytes, struct arena *arena)
{
    struct value set = set_from_bytes(&bytes, 1, arena);
    cleanup_buffer struct buffer json = {0};
    encode_value(&json, set);
    struct value decoded = decode_value(buffer_span(&json), arena);
    if (decoded.type != VALUE_SET ||
        !span_equal(decoded.set.items[0].string, set.set.items[0].string))
        abort();

    cleanup_buffer struct buffer word = {0};
    cleanup_buffer struct buffer shown = {0};
    text_add_shell_word(&word, bytes);
    text_add_printable(&shown, buffer_span(&word), ESCAPE_NEWLINES);
    if (!span_equal(buffer_span(&word), buffer_span(&shown)) ||
        strstr(path_absolute(arena, "/a", bytes), "/../"))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    cleanup_arena struct arena arena = {0};
    cleanup_channel struct channel channel = channel_over(-1);
    buffer_add(&channel.incoming, data, size);
    check_text(buffer_string(&channel.incoming), &arena);
    for (struct message message; channel_next(&channel, &message);) {
        struct exec_request request;
        if (!exec_request_read(&message.payload, &request, &arena))
            continue;
        for (size_t i = 0; i < request.argc; i++)
            check_text(request.argv[i], &arena);
    }
    return 0;
}
