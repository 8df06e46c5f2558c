/* Whatever comes to the page's server, in whatever pieces, the token is never given away, only a
 * request that has it gets to the history, and its query is read or refused. */
#include <sys/param.h>

#include "broker/audit/ui/site.h"
#include "tests/fuzz/require.h"

#define TOKEN "0123456789abcdef0123456789abcdef0123456789abcdef"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void receive(struct span bytes, size_t step)
{
    struct site site = {.door = {80, TOKEN}, .page.policy.data = "default-src 'none'"};
    CLEANUP(visit_free) struct visit visit = {0};
    enum visit_need need = NEEDS_INPUT;
    for (size_t at = 0; need == NEEDS_INPUT && at < bytes.size; at += step) {
        buffer_add(&visit.input, bytes.data + at, MIN(step, bytes.size - at));
        need = site_receive(&site, &visit, -1);
    }
    bool has_token = memmem(bytes.data, bytes.size, TOKEN, strlen(TOKEN));
    require(has_token || (need != NEEDS_HISTORY && !strstr(buffer_string(&visit.output), TOKEN)));
    require((need == NEEDS_NOTHING) == starts_with(buffer_string(&visit.output), "HTTP/1.1 "));
    require(need != NEEDS_HISTORY || visit.head_size + visit.request.length <= visit.input.size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const starts[] = {
        "", "GET /api/actions HTTP/1.1\r\nHost: localhost\r\n",
        "POST /api/answer HTTP/1.1\r\nHost: 127.0.0.1:80\r\nAuthorization: Bearer " TOKEN "\r\n"};
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        cleanup_buffer struct buffer bytes = {0};
        buffer_add_string(&bytes, starts[i]);
        buffer_add(&bytes, data, size);
        receive(buffer_span(&bytes), size % 64 + 1);
    }
    cleanup_arena struct arena arena = {0};
    struct route_query query;
    struct error err = {0};
    require(routes_parse_query((struct span){(const char *)data, size}, &query, &arena, &err) ||
            *err.message);
    return 0;
}
