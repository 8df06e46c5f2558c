/* The messages between Weir's processes, and a sandbox's text on its way into a record. */
#include "broker/history/encoding.h"
#include "common/messages/mcp.h"
#include "common/messages/network.h"
#include "common/messages/runs.h"
#include "common/path.h"
#include "tests/fuzz/frames.h"
#include "tests/fuzz/require.h"
#include "vm/link/launch.h"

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

/* Writes what it has read of a message, even of one that it rejects. */
typedef bool recoder(struct span bytes, struct buffer *out, struct arena *arena);

#define RECODER(name, release)                                                            \
    static bool recode_##name(struct span bytes, struct buffer *out, struct arena *arena) \
    {                                                                                     \
        struct name message = {0};                                                        \
        bool is_valid = name##_read(&(struct reader){bytes}, &message, arena);            \
        name##_put(out, &message);                                                        \
        release;                                                                          \
        return is_valid;                                                                  \
    }

RECODER(exec_request, )
RECODER(run_request, )
RECODER(file_request, )
RECODER(gateway_setup, )
RECODER(net_request, )
RECODER(net_verdict, )
RECODER(net_outcome, )
RECODER(mcp_call, )
RECODER(mcp_tools, )
RECODER(launch, plan_free(&message.plan))

/* From an empty message, it splices fields into a well-formed one again and again, which reaches
 * every field with no corpus. What is accepted must be written so that it reads the same. */
static void check_message(struct span input, struct arena *arena)
{
    static recoder *const recoders[] = {
        recode_exec_request, recode_run_request, recode_file_request, recode_gateway_setup,
        recode_net_request,  recode_net_verdict, recode_net_outcome,  recode_mcp_call,
        recode_mcp_tools,    recode_launch};
    static const char *const words[] = {"", "a", "/a"};
    recoder *recode = recoders[next_byte(&input) % COUNT_OF(recoders)];
    cleanup_buffer struct buffer message = {0};
    recode(SPAN(""), &message, arena);
    for (int turn = 0; turn < 8 && input.size; turn++) {
        struct span rest = buffer_span(&message), kept = next_bytes(&rest, next_byte(&input));
        next_bytes(&rest, next_byte(&input) % 3 * sizeof(int64_t));
        struct span fields = next_bytes(&input, next_byte(&input) % 8);
        cleanup_buffer struct buffer edited = {0}, again = {0};
        buffer_add(&edited, kept.data, kept.size);
        next_fields(&fields, words, COUNT_OF(words), &edited);
        buffer_add(&edited, rest.data, rest.size);
        buffer_resize(&message, 0);
        if (recode(buffer_span(&edited), &message, arena))
            require(recode(buffer_span(&message), &again, arena) &&
                    span_equal(buffer_span(&message), buffer_span(&again)));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    cleanup_arena struct arena arena = {0};
    check_message((struct span){(const char *)data, size}, &arena);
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
