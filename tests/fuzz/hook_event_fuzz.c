/* The input is an agent's event, and then also the text of a patch and of a command's result. What
 * the hook would send must be calls that the session can read. */
#include "broker/api/wire.h"
#include "broker/hook/event.h"
#include "broker/hook/patch.h"
#include "tests/fuzz/require.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_event(const struct dialect *dialect, struct span input)
{
    cleanup_arena struct arena arena = {0};
    struct hook_event event = {dialect, "agent", 256 << 10};
    struct error err;
    bool read = hook_event_read(&event, input, &arena, &err);
    struct span calls = buffer_span(&event.calls);
    require(!read || (event.moment == NOT_ABOUT_A_TOOL) == !calls.size);
    for (struct span line; read && span_cut(&calls, '\n', &line);) {
        cleanup_json json_t *call = wire_parse(line, &err);
        require(json_is_object(json_object_get(call, "params")) && line.size < event.most_bytes);
    }
    require(!read || !calls.size);
    buffer_free(&event.calls);
}

static void check_within(const char *start, struct span text, const char *end)
{
    cleanup_buffer struct buffer input = {0};
    buffer_add_string(&input, start);
    add_quoted(&input, text);
    buffer_add_string(&input, end);
    for (const struct dialect *dialect = dialects; dialect->name; dialect++)
        check_event(dialect, buffer_span(&input));
}

static void check_parts(struct span patch)
{
    cleanup_arena struct arena arena = {0};
    cleanup_vec patch_parts parts = patch_split(patch, &arena);
    size_t covered = 0;
    VEC_EACH (part, &parts) {
        require(part->text.data == patch.data + covered && (part->file || parts.count == 1));
        covered += part->text.size;
    }
    require(covered == patch.size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span text = {(const char *)data, size};
    for (const struct dialect *dialect = dialects; dialect->name; dialect++)
        check_event(dialect, text);
    check_parts(text);
    check_within("{\"hook_event_name\":\"PreToolUse\",\"tool_name\":\"apply_patch\","
                 "\"tool_input\":{\"command\":",
                 text, "}}");
    check_within("{\"hook_event_name\":\"AfterTool\",\"tool_name\":\"run_shell_command\","
                 "\"tool_response\":{\"llmContent\":",
                 text, "}}");
    return 0;
}
