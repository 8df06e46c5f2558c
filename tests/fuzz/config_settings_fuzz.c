/* Any bytes as weir.json either load or fail with a position, and can be shown as a difference.
 * Neither puts anything but printable text on a terminal. */
#include "broker/config/diff.h"
#include "broker/config/settings.h"
#include "common/text.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require_printable(struct span text)
{
    cleanup_buffer struct buffer printable = {0};
    text_add_printable(&printable, text, KEEP_NEWLINES);
    if (!span_equal(buffer_span(&printable), text))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    cleanup_arena struct arena arena = {0};
    struct json_file file = {SETTINGS_FILE, {(const char *)data, size}};
    struct settings settings;
    struct error err;
    if (!settings_parse(&settings, &file, (struct path_bases){"/work", "/home"}, &arena, &err)) {
        if (!starts_with(err.message, SETTINGS_FILE ":"))
            abort();
        require_printable(span_of(err.message));
    }

    cleanup_buffer struct buffer diff = {0};
    diff_add(&diff, (struct span){file.text.data, size / 2},
             (struct span){file.text.data + size / 2, size - size / 2});
    require_printable(buffer_span(&diff));
    return 0;
}
