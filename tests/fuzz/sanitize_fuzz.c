/* The input is a text. What comes out must need no change, and must disarm what is added to it. */
#include "mcp-proxy/sanitize/sanitize.h"
#include "tests/fuzz/require.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct endpoints allowed = {(struct endpoint[]){{"a.b", 0}, {"*.c", 443}}, 2};
    struct span text = {(const char *)data, size};
    sanitize_allows(text, allowed);

    cleanup_buffer struct buffer once = {0}, twice = {0}, longer = {0};
    bool changed = sanitize(text, allowed, &once);
    require(changed ? once.size > size : once.size == 0);
    require(!sanitize(buffer_span(&once), allowed, &twice));

    /* A short run would not find its way into CSS. */
    cleanup_buffer struct buffer styled = {0}, disarmed = {0};
    buffer_add_string(&styled, size % 2 ? "<style>" : "<a style=\"");
    buffer_add(&styled, text.data, size);
    sanitize(buffer_span(&styled), allowed, &disarmed);
    require(!sanitize(buffer_span(&disarmed), allowed, &twice));

    static const char *const loaders[] = {"![z](//z.z/z)", "<img src=//z.z/z>"};
    const char *loader = loaders[size % COUNT_OF(loaders)];
    buffer_add(&longer, text.data, size / 2);
    buffer_add_string(&longer, loader);
    buffer_add(&longer, text.data + size / 2, size - size / 2);
    require(sanitize(buffer_span(&longer), allowed, &twice));
    require(!memmem(twice.data, twice.size, loader, strlen(loader)));
    return 0;
}
