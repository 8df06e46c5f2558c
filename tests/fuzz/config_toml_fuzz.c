/* Whatever is read as TOML is written so that it reads the same, and an error is printable. */
#include "broker/config/toml.h"
#include "tests/fuzz/require.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error err;
    cleanup_json json_t *read = toml_parse("file", (struct span){(const char *)data, size}, &err);
    if (!read) {
        require_printable(span_of(err.message));
        return 0;
    }
    cleanup_buffer struct buffer written = {0};
    toml_write(&written, read);
    cleanup_json json_t *again = toml_parse("file", buffer_span(&written), &err);
    if (!json_equal(read, again))
        abort();
    return 0;
}
