/* What the broker takes from the gateway always makes a record that can be read back, and any bytes
 * can stand for a file of root certificates. */
#include "broker/history/encoding.h"
#include "broker/network/certificates/trust.h"
#include "broker/network/describe.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_record(struct net_request request)
{
    static struct decider decider = {.facts.id = "session"};
    CLEANUP(lineages_free) struct lineages lineages = {&decider, "tree"};
    struct action action = {0};
    if (request_is_sane(&request)) {
        describe_request(&action, &request, &lineages);
        cleanup_buffer struct buffer json = {0};
        encode_value(&json, action.input);
        if (decode_value(buffer_span(&json), &action.arena).type != VALUE_RECORD)
            abort();
    }
    arena_free(&action.arena);
}

static void check_roots(struct span bytes)
{
    struct buffer files[TRUST_FILE_COUNT] = {0};
    trust_make_files(files, bytes, bytes, bytes);
    for (size_t i = 0; i < COUNT_OF(files); i++)
        buffer_free(&files[i]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span bytes = {(const char *)data, size};
    cleanup_arena struct arena arena = {0};
    struct net_request request;
    if (net_request_read(&(struct reader){bytes}, &request, &arena))
        check_record(request);
    const char *text = arena_span(&arena, bytes);
    check_record(
        (struct net_request){.fault = text, text, {text}, "https", text, text, text, text});
    check_roots(bytes);
    return 0;
}
