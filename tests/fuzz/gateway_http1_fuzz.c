/* What a client sends in HTTP/1, from its first bytes to the path and host that rules see. The
 * first byte chooses the size of the pieces in which the rest arrives. */
#include <sys/param.h>

#include "net-gateway/http/syntax.h"
#include "net-gateway/http/target.h"
#include "tests/fuzz/require.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_endpoint(struct span text, struct arena *arena)
{
    struct endpoint first;
    struct endpoint again;
    struct address address;
    const char *string = arena_span(arena, text);
    if (address_parse(string, &address) && address_range_is_valid(string))
        require(address_in_range(address, string));
    if (!endpoint_parse_pattern(text, &first, arena))
        return;
    require(endpoint_parse_pattern(span_of(endpoint_text(first, 0, arena)), &again, arena));
    require(string_equal(first.host, again.host) && first.port == again.port);
    if (address_parse(string, &address))
        require(address_classify(address) == host_classify(first.host));
}

static void check_target(const char *text, const char *authority, struct arena *arena)
{
    struct error err;
    struct endpoint dialled = {"a", 80};
    struct request request = {"GET", text, authority};
    struct target first;
    struct target again;
    if (!target_resolve(&request, "http", dialled, &first, arena, &err)) {
        require(first.path && first.query && (err.code == 400 || err.code == 403));
        return;
    }
    const char *sent = request.target;
    require(sent[0] == '/' && !strpbrk(sent, " \t\r\n#"));
    require(!strstr(first.path, "//") && !strstr(first.path, "/../") && !strstr(first.path, "/./"));
    require(target_resolve(&request, "http", dialled, &again, arena, &err));
    require(string_equal(sent, request.target) && string_equal(first.path, again.path) &&
            string_equal(first.query, again.query));
}

/* Adds the body to `out`, and then how it ended. */
static void decode(struct body_decoder decoder, struct span input, size_t step, struct buffer *out)
{
    struct error err;
    while (input.size && !decoder.done) {
        struct span piece = {input.data, MIN(step, input.size)};
        struct span data;
        if (!body_decode(&decoder, &piece, &data, &err)) {
            buffer_add_string(out, err.message);
            return;
        }
        require(piece.data > input.data);
        buffer_add(out, data.data, data.size);
        input = span_after(input, piece.data - input.data);
    }
    buffer_printf(out, "%d %zu", decoder.done, input.size);
}

static void check_body(struct body_decoder decoder, struct span input, size_t step)
{
    cleanup_buffer struct buffer at_once = {0};
    cleanup_buffer struct buffer in_pieces = {0};
    decode(decoder, input, input.size, &at_once);
    decode(decoder, input, step, &in_pieces);
    require(span_equal(buffer_span(&at_once), buffer_span(&in_pieces)));
}

static void check_headers(struct headers *headers)
{
    VEC_EACH (header, headers)
        require(*header->name && !strpbrk(header->name, ": \t\r\n") &&
                !strpbrk(header->value, "\r\n"));
    free(headers->items);
}

/* Returns the size of the head. */
static size_t check_arrival(struct span input, size_t step)
{
    size_t searched = 0;
    size_t whole = http1_head_size(input, &searched);
    enum guess guess = http1_recognise(input);
    searched = 0;
    for (struct span start = {input.data, 0}; start.size < input.size; start.size += step) {
        enum guess early = http1_recognise(start);
        require(early == guess || early == GUESS_NEED_MORE);
        size_t found = http1_head_size(start, &searched);
        require(found == (start.size < whole ? 0 : whole));
        if (found)
            break;
    }
    return whole;
}

static void check_message(struct span input, size_t step, struct arena *arena)
{
    struct error err;
    struct span head = {input.data, check_arrival(input, step)};
    struct span rest = span_after(input, head.size);
    if (head.size == 0)
        return;

    struct request request;
    if (http1_parse_request(head, &request, arena, &err)) {
        require(!headers_get(&request.headers, "Host") &&
                !headers_get(&request.headers, "Content-Length") &&
                !headers_get(&request.headers, "Transfer-Encoding"));
        check_target(request.target, request.authority, arena);
        check_body(body_decoder_for(request.framing, request.length), rest, step);
    } else {
        require(request.method && request.target && *http_status_phrase(err.code));
    }
    check_headers(&request.headers);

    struct response response;
    enum framing framing;
    int64_t length;
    if (http1_parse_response(head, &response, &framing, &length, arena, &err))
        check_body(body_decoder_for(framing, length), rest, step);
    check_headers(&response.headers);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    cleanup_arena struct arena arena = {0};
    struct span input = {(const char *)data + 1, size - 1};
    size_t step = 1 + data[0];
    check_endpoint(input, &arena);
    check_target(arena_span(&arena, input), NULL, &arena);
    check_body(body_decoder_for(FRAMING_CHUNKED, 0), input, step);
    check_message(input, step, &arena);

    /* Few random inputs would get past the first line. */
    static const char *const starts[] = {
        "POST / HTTP/1.1\r\nHost: a\r\nContent-Length:",
        "POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked",
        "HTTP/1.1 200 OK\r\n",
    };
    cleanup_buffer struct buffer message = {0};
    buffer_add_string(&message, starts[data[0] % COUNT_OF(starts)]);
    buffer_add(&message, input.data, input.size);
    check_message(buffer_span(&message), step, &arena);
    return 0;
}
