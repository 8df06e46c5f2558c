/* Any bytes as .mcp.json or an agent's like file, or as one of its texts, give settings that load,
 * a wrapped form that can be read again, and only printable text for the terminal. */
#include "broker/agents/profile.h"
#include "broker/config/settings.h"
#include "broker/init/import.h"
#include "broker/mcp/client_file.h"
#include "common/text/text.h"
#include "tests/fuzz/require.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void import_and_wrap(const struct client_format *format, struct span text)
{
    static const struct workspace workspace = {"/nowhere/work", "/nowhere/home"};
    cleanup_client_file struct client_file file = {format};
    struct error err;
    if (!client_file_parse(&file, text, &err))
        return;
    cleanup_arena struct arena arena = {0};
    cleanup_needs struct needs needs = {&workspace, &arena};
    cleanup_import struct import import = import_start(NULL);
    import_entries(&import, file.entries, format, format->name, &needs);

    cleanup_buffer struct buffer json = {0}, said = {0}, wrapped = {0}, notice = {0};
    buffer_add_string(&json, "{\"policy\": []");
    import_add_settings(&import, &json);
    buffer_add_char(&json, '}');
    struct settings settings;
    if (!settings_parse(&settings, &(struct json_file){SETTINGS_FILE, buffer_span(&json)},
                        (struct path_bases){workspace.root, workspace.home}, &arena, &err))
        abort();
    import_describe(&import, &said);
    needs_describe(&needs, &said);
    client_file_wrap(&file, &settings.network, &wrapped, &notice);
    require_printable(buffer_span(&said));
    require_printable(buffer_span(&notice));
    cleanup_client_file struct client_file again = {format};
    if (wrapped.size &&
        (wrapped.size < text.size || !client_file_parse(&again, buffer_span(&wrapped), &err)))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const frames[][2] = {
        {"", ""},
        {"\"s\": {\"command\": \"npx\", \"args\": [\"", "\"]}"},
        {"\"s\": {\"command\": \"weir\", \"args\": [\"mcp\", \"proxy\", \"", "\"]}"},
        {"\"s\": {\"command\": \"a\", \"env\": {\"A\": \"", "\"}}"},
        {"\"s\": {\"url\": \"https://", "\"}"},
        {"\"s\": {\"url\": \"https://a/?", "\"}"},
        {"\"s\": {\"url\": \"https://a\", \"headers\": {\"Authorization\": \"", "\"}}"},
    };
    struct span text = {(const char *)data, size};
    for (size_t i = 0; i < AGENT_COUNT; i++)
        import_and_wrap(agent_profiles[i].servers, text);
    cleanup_buffer struct buffer toml = {0};
    buffer_printf(&toml, "[mcp_servers.s]\ncommand = 'a'\n%.*s", SPAN_ARG(text));
    import_and_wrap(agent_profile_named("codex", NULL)->servers, buffer_span(&toml));
    for (size_t i = 0; i < COUNT_OF(frames); i++) {
        cleanup_buffer struct buffer json = {0};
        buffer_printf(&json, "{\"mcpServers\": {%s%.*s%s}}", frames[i][0], SPAN_ARG(text),
                      frames[i][1]);
        import_and_wrap(&usual_client_format, buffer_span(&json));
        import_and_wrap(agent_profile_named("gemini", NULL)->servers, buffer_span(&json));
    }
    return 0;
}
