#include "net-gateway/http/syntax.h"
#include "tests/unit/check.h"

#define POST "POST / HTTP/1.1\r\nHost: a.test\r\n"

static struct arena arena;
static struct request request;
static struct error err;

/* Returns the status of the refusal, or 0. */
static int parse(struct span head)
{
    size_t searched = 0;
    CHECK_INT(http1_head_size(head, &searched), head.size);
    free(request.headers.items);
    return http1_parse_request(head, &request, &arena, &err) ? 0 : err.code;
}

static void check_refused(const char *head, int status, const char *cause)
{
    int actual = parse(span_of(head));
    if (actual != status)
        FAIL("%d, not %d, for %.200s", actual, status, head);
    CHECK_CONTAINS(err.message, cause);
}

TEST(other_protocols_are_told_apart_without_waiting)
{
    EACH_STRING (start, "SSH-2", "*1\r\n$4", "PING\r", "GET key\r\n", "KEYS *\r\n", "EHLO a.test\r",
                 "MAIL FROM:<a@a.test>\r\n", "0032git-upload-pack /", "\x16\x03\x01", " GET /", "{")
        if (http1_recognise(span_of(start)) != GUESS_NO)
            FAIL("took %s", start);
    CHECK_INT(http1_recognise(SPAN("\0\0\0\x08\x04\xd2\x16\x2f")), GUESS_NO);
    CHECK_INT(http1_recognise(span_of(arena_printf(&arena, "A %02000d", 0))), GUESS_NO);
}

TEST(no_start_of_a_request_is_ruled_out)
{
    EACH_STRING (line, "GET /", "\r\n\nget /", "PRI * HTTP/2.0", "M-SEARCH * HTTP/1.1",
                 "CONNECT a.test:443 HTTP/1.1", "GET http://", "GET no slash HTTP/9") {
        for (size_t size = 0; size < strlen(line); size++)
            CHECK(http1_recognise((struct span){line, size}) != GUESS_NO);
        CHECK_INT(http1_recognise(span_of(line)), GUESS_YES);
    }
}

TEST(a_head_ends_at_its_last_byte_however_it_arrives)
{
    EACH_STRING (head, POST "\r\n", "GET / HTTP/1.0\n\n", "\r\n\r\n\nGET / HTTP/1.0\nA: b\n\r\n") {
        size_t searched = 0;
        for (size_t size = 0; size < strlen(head); size++)
            CHECK_INT(http1_head_size((struct span){head, size}, &searched), 0);
        const char *with_body = arena_printf(&arena, "%sbody\r\n\r\n", head);
        CHECK_INT(http1_head_size(span_of(with_body), &searched), strlen(head));
    }
}

TEST(host_and_framing_are_taken_out_of_the_headers)
{
    CHECK_INT(parse(SPAN(POST "x-A: \t b\tc \r\ncontent-length: 012\r\nContent-Length: 12\r\n"
                              "Empty:\r\n\r\n")),
              0);
    CHECK_STRING(request.authority, "a.test");
    CHECK(request.framing == FRAMING_LENGTH && request.length == 12 && request.version == 11);
    CHECK_INT(request.headers.count, 2);
    CHECK_STRING(request.headers.items[0].name, "x-A");
    CHECK_STRING(request.headers.items[0].value, "b\tc");
    CHECK_STRING(request.headers.items[1].value, "");

    CHECK_INT(parse(SPAN(POST "Transfer-Encoding: Chunked\r\n\r\n")), 0);
    CHECK(request.framing == FRAMING_CHUNKED && request.headers.count == 0);
}

TEST(a_request_typed_by_hand_is_understood)
{
    CHECK_INT(parse(SPAN("\nget /caf\xc3\xa9 HTTP/1.0\n\n")), 0);
    CHECK_STRING(request.method, "GET");
    CHECK_STRING(request.target, "/caf\xc3\xa9");
    CHECK(!request.authority && request.framing == FRAMING_NONE && request.version == 10);
}

TEST(ambiguous_framing_is_refused)
{
    check_refused(POST "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n", 400, "both");
    check_refused(POST "Content-Length: 1\r\nContent-Length: 2\r\n\r\n", 400, "differ");
    EACH_STRING (length, "", "+1", "-1", "0x1", "1a", "1 1", "1, 1", "9223372036854775808")
        check_refused(arena_printf(&arena, POST "Content-Length: %s\r\n\r\n", length), 400,
                      "decimal");
    EACH_STRING (coding, "", "identity", "xchunked", "chunked, gzip", "chunked;a=b", "chunked,")
        check_refused(arena_printf(&arena, POST "Transfer-Encoding: %s\r\n\r\n", coding), 400,
                      "`chunked` alone");
    check_refused(POST "Transfer-Encoding: gzip, chunked\r\n\r\n", 501, "`chunked` alone");
    check_refused(POST "Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked\r\n\r\n", 400,
                  "more than one");
    check_refused("POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n", 400, "HTTP/1.0");
}

TEST(a_malformed_head_is_refused_with_its_cause)
{
    check_refused(POST "A: b\r\n c\r\n\r\n", 400, "one line");
    check_refused(POST "Content-Length : 1\r\n\r\n", 400, "name");
    check_refused(POST ": b\r\n\r\n", 400, "name");
    check_refused(POST "A\r\n\r\n", 400, "colon");
    check_refused(POST "A: b\rC: d\r\n\r\n", 400, "control");
    check_refused(POST "A: b\r\r\n\r\n", 400, "control");
    check_refused(POST "host: a.test\r\n\r\n", 400, "more than one Host");
    check_refused("GET / HTTP/1.1\r\n\r\n", 400, "no Host");
    check_refused("GET /a b HTTP/1.1\r\n\r\n", 400, "%20");
    check_refused("GET /\r\n\r\n", 400, "version");
    check_refused("G(T / HTTP/1.1\r\n\r\n", 400, "method");
    check_refused("GET / HTTP/1.2\r\n\r\n", 505, "HTTP/1.2");
    check_refused("PRI * HTTP/2.0\r\n\r\n", 505, "HTTP/2.0");
    CHECK_INT(parse(SPAN(POST "A: b\0c\r\n\r\n")), 400);
    CHECK_INT(parse(SPAN("GET /a\0b HTTP/1.0\r\n\r\n")), 400);
    CHECK_STRING(request.target, "");
}

TEST(a_head_may_reach_its_limits_but_not_pass_them)
{
    int room = MAX_HEAD_BYTES - strlen(POST "A: \r\n\r\n");
    CHECK_INT(parse(span_of(arena_printf(&arena, POST "A: %0*d\r\n\r\n", room, 0))), 0);
    check_refused(arena_printf(&arena, POST "A: %0*d\r\n\r\n", room + 1, 0), 431, "128 KiB");
    CHECK_STRING(request.method, "POST");

    cleanup_buffer struct buffer lines = {0};
    for (int i = 1; i < MAX_HEADERS; i++)
        buffer_add_string(&lines, "A: b\r\n");
    CHECK_INT(parse(span_of(arena_printf(&arena, POST "%s\r\n", lines.data))), 0);
    check_refused(arena_printf(&arena, POST "%sA: b\r\n\r\n", lines.data), 431, "512 headers");
}

/* Returns its framing, or the status of the failure. */
static int response_framing(const char *head)
{
    struct response response;
    enum framing framing;
    int64_t length;
    bool ok = http1_parse_response(span_of(head), &response, &framing, &length, &arena, &err);
    free(response.headers.items);
    return ok ? (int)framing : err.code;
}

TEST(a_response_is_framed_by_its_status_and_headers)
{
    CHECK_INT(response_framing("HTTP/1.1 101 Switching Protocols\r\n\r\n"), FRAMING_NONE);
    CHECK_INT(response_framing("HTTP/1.1 304\r\nContent-Length: 5\r\n\r\n"), FRAMING_NONE);
    CHECK_INT(response_framing("HTTP/1.1 200 \r\nContent-Length: 5\r\n\r\n"), FRAMING_LENGTH);
    CHECK_INT(response_framing("HTTP/1.1 403 No\nTransfer-Encoding: chunked\n\n"), FRAMING_CHUNKED);
    CHECK_INT(response_framing("HTTP/1.0 200 OK\r\n\r\n"), FRAMING_CLOSE);
    EACH_STRING (head, "HTTP/1.1 20 OK\r\n\r\n", "ICY 200 OK\r\n\r\n",
                 "HTTP/1.1 200 OK\r\nA\r\n\r\n")
        CHECK_INT(response_framing(head), 502);
}

TEST(one_header_line_cannot_hold_two)
{
    struct header header;
    EACH_STRING (line, "A: b", "A:b\n", "A: b \r\n") {
        CHECK_OK(http1_parse_header(span_of(line), &header, &arena, &err), err);
        CHECK_STRING(header.value, "b");
    }
    CHECK(!http1_parse_header(SPAN("A: b\r\nC: d"), &header, &arena, &err));
}

TEST(only_known_statuses_have_a_phrase)
{
    CHECK_STRING(http_status_phrase(429), "Too Many Requests");
    CHECK(!*http_status_phrase(-1) && !*http_status_phrase(299) && !*http_status_phrase(999));
}

/* Returns "body|what follows it", "body..." if it has not ended, or the error. */
static const char *decode(struct body_decoder decoder, const char *input, size_t step)
{
    cleanup_buffer struct buffer body = {0};
    struct span piece = {input, 0};
    while (!decoder.done && *piece.data) {
        struct span data;
        if (piece.size == 0)
            piece.size = strnlen(piece.data, step);
        if (!body_decode(&decoder, &piece, &data, &err))
            return err.message;
        buffer_add(&body, data.data, data.size);
    }
    return arena_printf(&arena, "%s%s%s", buffer_string(&body), decoder.done ? "|" : "...",
                        piece.data);
}

static const char *unchunk(const char *input)
{
    struct body_decoder decoder = body_decoder_for(FRAMING_CHUNKED, 0);
    const char *whole = arena_string(&arena, decode(decoder, input, strlen(input)));
    for (size_t step = 1; step < 8; step++)
        CHECK_STRING(decode(decoder, input, step), whole);
    return whole;
}

TEST(a_body_ends_where_its_framing_says)
{
    CHECK_STRING(decode(body_decoder_for(FRAMING_NONE, 0), "GET", 2), "|GET");
    CHECK_STRING(decode(body_decoder_for(FRAMING_LENGTH, 0), "GET", 2), "|GET");
    CHECK_STRING(decode(body_decoder_for(FRAMING_LENGTH, 3), "abcGET", 2), "abc|GET");
    CHECK_STRING(decode(body_decoder_for(FRAMING_CLOSE, 0), "abc", 2), "abc...");
    CHECK_STRING(unchunk("2\r\nab\r\n00A ;x=\"y\"\r\n0\r\n\r\n56789\r\n0\r\nA: b\r\n\r\nGET"),
                 "ab0\r\n\r\n56789|GET");
    CHECK_STRING(unchunk("7fffffffffffffff\r\nab"), "ab...");
}

TEST(malformed_chunks_are_refused)
{
    EACH_STRING (input, "\r\n", " 1\r\n", "-1\r\n", "0x1\r\n", "1 1\r\n", "1\na", ";a\r\n")
        CHECK_CONTAINS(unchunk(input), "size is malformed");
    EACH_STRING (input, "1\ra", "1;a\nb", "1\r\na\rb", "0\r\n\n", "0\r\nA: b\n\r\n", "0\r\n\rG")
        CHECK_CONTAINS(unchunk(input), "end it with CRLF");
    EACH_STRING (input, "1\r\nab\r\n", "1\r\na\n")
        CHECK_CONTAINS(unchunk(input), "where its size says");
    CHECK_CONTAINS(unchunk("8000000000000000\r\n"), "too large");
}

TEST(what_is_dropped_from_a_chunked_body_is_bounded)
{
    CHECK_CONTAINS(unchunk(arena_printf(&arena, "%05000d", 0)), "4 KiB");
    CHECK_CONTAINS(unchunk(arena_printf(&arena, "1;%05000d", 0)), "4 KiB");
    CHECK_STRING(unchunk(arena_printf(&arena, "1;%04000d\r\na\r\n0;%04000d\r\n\r\n", 0, 0)), "a|");
    CHECK_CONTAINS(unchunk(arena_printf(&arena, "0\r\nA: %020000d\r\nB: %020000d", 0, 0)),
                   "32 KiB");
}
