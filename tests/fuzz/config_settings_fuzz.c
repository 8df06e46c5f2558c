/* Any bytes as weir.json either load or fail with a position, and can be shown as a difference.
 * Neither puts anything but printable text on a terminal. The same bytes also serve as the value of
 * each key of the network and the limits, and as a file of certificates. */
#include "broker/config/certificates.h"
#include "broker/config/diff.h"
#include "broker/config/settings.h"
#include "common/text/text.h"
#include "tests/fuzz/require.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void parse(struct span text)
{
    cleanup_arena struct arena arena = {0};
    struct json_file file = {SETTINGS_FILE, text};
    struct settings settings;
    struct error err;
    if (settings_parse(&settings, &file, (struct path_bases){"/work", "/home"}, &arena, &err))
        return;
    if (!starts_with(err.message, SETTINGS_FILE ":"))
        abort();
    require_printable(span_of(err.message));
}

#define SECRET "{\"secrets\": {\"S\": {\"hosts\": [\"a\"], \"from\": \""

static void parse_as_values(struct span text)
{
    static const char *const frames[][2] = {
        {"{\"network\": {\"routes\": {\"", "\": \"::1\"}}}"},
        {"{\"network\": {\"routes\": {\"a\": \"", "\"}}}"},
        {"{\"network\": {\"tunnels\": [\"", "\"]}}"},
        {"{\"network\": {\"publish\": [\"", "\"]}}"},
        {"{\"network\": {\"private\": [\"", "\"]}}"},
        {"{\"network\": {\"no_proxy\": [\"", "\"]}}"},
        {"{\"network\": {\"proxy\": \"", "\"}}"},
        {"{\"network\": {\"mask\": {\"a\": [\"", "\"]}}}"},
        {"{\"limits\": {\"memory\": \"", "\"}}"},
        {"{\"limits\": {\"time\": \"", "\"}}"},
        {"{\"limits\": {\"cpus\": ", "}}"},
        {SECRET, "\"}}}"},
        {SECRET "command:x\", \"ttl\": \"", "\"}}}"},
        {SECRET "env:X\", \"header\": \"", "\"}}}"},
        {SECRET "env:X\", \"placeholder\": \"", "\"}}}"},
        {"{\"mcp\": {\"s\": {", "}}}"},
        {SECRET "env:X\"}}, \"mcp\": {\"s\": {\"url\": \"https://a", "\"}}}"},
        {SECRET "env:X\"}}, \"mcp\": {\"s\": {\"url\": \"https://a\", \"headers\": {\"x\": \"",
         "\"}}}}"},
    };
    for (size_t i = 0; i < COUNT_OF(frames); i++) {
        cleanup_buffer struct buffer json = {0};
        buffer_printf(&json, "%s%.*s%s", frames[i][0], SPAN_ARG(text), frames[i][1]);
        parse(buffer_span(&json));
    }
}

/* What it makes of a file is a file that it leaves as it is. */
static void read_certificates(struct span text)
{
    cleanup_buffer struct buffer once = {0};
    cleanup_buffer struct buffer twice = {0};
    struct error err;
    if (certificates_add(&once, text, &err) &&
        (!certificates_add(&twice, buffer_span(&once), &err) ||
         !span_equal(buffer_span(&once), buffer_span(&twice))))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span text = {(const char *)data, size};
    parse(text);
    parse_as_values(text);
    read_certificates(text);
    cleanup_buffer struct buffer pem = {0};
    buffer_printf(&pem, "-----BEGIN CERTIFICATE-----%.*s-----END CERTIFICATE-----", SPAN_ARG(text));
    read_certificates(buffer_span(&pem));

    cleanup_buffer struct buffer diff = {0};
    diff_add(&diff, (struct span){text.data, size / 2},
             (struct span){text.data + size / 2, size - size / 2});
    require_printable(buffer_span(&diff));
    return 0;
}
