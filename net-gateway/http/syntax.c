#include "net-gateway/http/syntax.h"

#include <ctype.h>
#include <strings.h>
#include <sys/param.h>

#include "common/text/text.h"

enum {
    RECOGNISE_WITHIN = 1024, /* bytes */
};

/* Apart from tabs. */
static bool has_control(struct span text)
{
    for (size_t i = 0; i < text.size; i++) {
        if (iscntrl((unsigned char)text.data[i]) && text.data[i] != '\t')
            return true;
    }
    return false;
}

static bool ends_in_any_case(struct span text, const char *end)
{
    size_t size = strlen(end);
    return text.size >= size && strncasecmp(text.data + text.size - size, end, size) == 0;
}

/* A line of another text protocol may also start with a word and a space. */
static enum guess recognise_after_method(struct span rest)
{
    if (span_skip(&rest, "/"))
        return GUESS_YES;
    for (struct span seen = {rest.data, 1}; seen.size <= rest.size; seen.size++) {
        if (iscntrl((unsigned char)seen.data[seen.size - 1]))
            return GUESS_NO;
        if (ends_in_any_case(seen, " HTTP/") ||
            (seen.size == strlen("http://") && ends_in_any_case(seen, "http://")) ||
            (seen.size == strlen("https://") && ends_in_any_case(seen, "https://")))
            return GUESS_YES;
    }
    return GUESS_NEED_MORE;
}

static enum guess recognise_line(struct span rest)
{
    while (span_skip(&rest, "\r") || span_skip(&rest, "\n"))
        continue;
    for (size_t i = 0; i < rest.size; i++) {
        unsigned char c = rest.data[i];
        if (i > 0 && c == ' ')
            return recognise_after_method(span_after(rest, i + 1));
        if (!isalpha(c) && !(i > 0 && (c == '-' || c == '_')))
            return GUESS_NO;
    }
    return GUESS_NEED_MORE;
}

enum guess http1_recognise(struct span start)
{
    start.size = MIN(start.size, RECOGNISE_WITHIN);
    enum guess guess = recognise_line(start);
    return guess == GUESS_NEED_MORE && start.size == RECOGNISE_WITHIN ? GUESS_NO : guess;
}

/* Where the line end starts whose LF is at `lf`. */
static size_t line_end_start(struct span bytes, size_t lf)
{
    return lf - (lf > 0 && bytes.data[lf - 1] == '\r');
}

/* The head ends with the first empty line that follows one that is not empty. */
static bool ends_head(struct span bytes, size_t lf)
{
    size_t last = line_end_start(bytes, lf);
    if (last == 0 || bytes.data[last - 1] != '\n')
        return false;
    size_t previous = line_end_start(bytes, last - 1);
    return previous > 0 && bytes.data[previous - 1] != '\n';
}

size_t http1_head_size(struct span bytes, size_t *searched)
{
    for (size_t at = *searched; at < bytes.size; at++) {
        const char *lf = memchr(bytes.data + at, '\n', bytes.size - at);
        if (!lf)
            break;
        at = lf - bytes.data;
        if (ends_head(bytes, at))
            return at + 1;
    }
    *searched = bytes.size;
    return 0;
}

/* Moves `*rest` past a line, and returns that without its end. */
static struct span next_line(struct span *rest)
{
    struct span line;
    if (span_cut(rest, '\n', &line))
        line.size = line_end_start(line, line.size);
    return line;
}

static struct span first_line(struct span *rest)
{
    struct span line = next_line(rest);
    while (line.size == 0 && rest->size)
        line = next_line(rest);
    return line;
}

static bool parse_field(struct span line, struct header *header, struct arena *arena,
                        struct error *err)
{
    struct span name;
    if (line.size && isblank((unsigned char)line.data[0]))
        return fail_http(err, 400,
                         "a header line starts with a space; put each header on one line");
    if (!span_cut(&line, ':', &name))
        return fail_http(err, 400, "a header line has no colon; write `Name: value`");
    if (!is_http_token(name))
        return fail_http(err, 400,
                         "a header's name is empty, or has a space or another character that "
                         "HTTP forbids there; write `Name: value`");
    header->name = arena_span(arena, name);
    if (has_control(line))
        return fail_http(err, 400, "the header %.64s has a control character; remove or encode it",
                         header->name);
    header->value = arena_span(arena, header_value_trim(line));
    return true;
}

bool http1_parse_header(struct span line, struct header *header, struct arena *arena,
                        struct error *err)
{
    struct span first = next_line(&line);
    if (line.size)
        return fail_http(err, 400, "a header has a line break; put each header on one line");
    return parse_field(first, header, arena, err);
}

static bool parse_fields(struct span rest, struct headers *headers, struct arena *arena,
                         struct error *err)
{
    for (struct span line; (line = next_line(&rest)).size;) {
        struct header header;
        if (headers->count == MAX_HEADERS)
            return fail_http(err, 431, "there are more than %d headers; send fewer", MAX_HEADERS);
        if (!parse_field(line, &header, arena, err))
            return false;
        vec_push(headers, header);
    }
    return true;
}

static bool check_size(struct span head, struct error *err)
{
    return head.size <= MAX_HEAD_BYTES ||
           fail_http(err, 431,
                     "the first line and headers exceed %d KiB; move large data to the body",
                     MAX_HEAD_BYTES >> 10);
}

static bool parse_version(struct span text, int *version, struct error *err)
{
    if (span_is(text, "HTTP/1.1") || span_is(text, "HTTP/1.0")) {
        *version = span_is(text, "HTTP/1.1") ? 11 : 10;
        return true;
    }
    if (span_skip(&text, "HTTP/") && text.size && isdigit((unsigned char)text.data[0]))
        return fail_http(err, 505, "HTTP/%.*s is not supported in this form; use HTTP/1.1",
                         (int)MIN(text.size, 8), text.data);
    return fail_http(err, 400, "the first line has no version; write HTTP/1.1, in capitals");
}

static bool check_transfer_coding(const struct headers *headers, int version, struct error *err)
{
    const char *codings = headers_get(headers, "Transfer-Encoding");
    if (headers_get(headers, "Content-Length"))
        return fail_http(err, 400,
                         "both Content-Length and Transfer-Encoding say where the body ends; "
                         "send only one");
    if (version == 10)
        return fail_http(err, 400,
                         "HTTP/1.0 has no Transfer-Encoding; use HTTP/1.1 or Content-Length");
    if (headers_count(headers, "Transfer-Encoding") > 1)
        return fail_http(err, 400, "there is more than one Transfer-Encoding; send only one");
    if (strcasecmp(codings, "chunked") == 0)
        return true;
    /* Unless the last is chunked, the body has no end, whatever the others mean. */
    const char *comma = strrchr(codings, ',');
    bool framed = comma && strcasecmp(header_value_trim(span_of(comma + 1)).data, "chunked") == 0;
    return fail_http(err, framed ? 501 : 400,
                     "Transfer-Encoding `%.64s` is not supported; use `chunked` alone, and "
                     "compress with Content-Encoding",
                     codings);
}

/* Leaves `*framing` and `*length` alone if no header speaks of them. */
static bool find_framing(const struct headers *headers, int version, enum framing *framing,
                         int64_t *length, struct error *err)
{
    if (headers_get(headers, "Transfer-Encoding")) {
        if (!check_transfer_coding(headers, version, err))
            return false;
        *framing = FRAMING_CHUNKED;
        return true;
    }
    VEC_EACH (header, headers) {
        int64_t stated;
        if (!header_is(header, "Content-Length"))
            continue;
        if (!span_to_number(span_of(header->value), 10, &stated))
            return fail_http(err, 400,
                             "Content-Length `%.64s` is no count of bytes; give one decimal number",
                             header->value);
        if (*framing == FRAMING_LENGTH && stated != *length)
            return fail_http(err, 400, "two Content-Length headers differ; send only one");
        *framing = FRAMING_LENGTH;
        *length = stated;
    }
    return true;
}

static bool parse_request_line(struct span line, struct request *request, struct arena *arena,
                               struct error *err)
{
    struct span method;
    struct span target;
    if (has_control(line))
        return fail_http(err, 400, "the request line has a control character; percent-encode it");
    if (!span_cut(&line, ' ', &method) || !is_http_token(method))
        return fail_http(err, 400, "the request line has no method; write `GET /path HTTP/1.1`");
    request->method = text_recased(arena, arena_span(arena, method), toupper);

    span_cut(&line, ' ', &target);
    request->target = arena_span(arena, target);
    if (target.size == 0 || memchr(line.data, ' ', line.size))
        return fail_http(err, 400,
                         "the request line has a stray space; write one in the URL as %%20");
    return parse_version(line, &request->version, err);
}

static bool take_host(struct request *request, struct error *err)
{
    size_t count = headers_count(&request->headers, "Host");
    request->authority = headers_get(&request->headers, "Host");
    headers_remove(&request->headers, "Host");
    if (count > 1)
        return fail_http(err, 400, "there is more than one Host header; send only one");
    if (count == 0 && request->version == 11)
        return fail_http(err, 400, "there is no Host header; HTTP/1.1 needs one");
    return true;
}

bool http1_parse_request(struct span head, struct request *request, struct arena *arena,
                         struct error *err)
{
    *request = (struct request){.method = "", .target = "", .version = 11};
    struct span rest = {head.data, MIN(head.size, MAX_HEAD_BYTES)};
    bool understood = parse_request_line(first_line(&rest), request, arena, err);
    if (!check_size(head, err) || !understood ||
        !parse_fields(rest, &request->headers, arena, err) || !take_host(request, err) ||
        !find_framing(&request->headers, request->version, &request->framing, &request->length,
                      err))
        return false;
    if (request->framing != FRAMING_NONE)
        headers_remove(&request->headers,
                       request->framing == FRAMING_LENGTH ? "Content-Length" : "Transfer-Encoding");
    return true;
}

static bool parse_status_line(struct span line, int *version, int *status, struct error *err)
{
    struct span protocol;
    struct span digits;
    int64_t number;
    span_cut(&line, ' ', &protocol);
    span_cut(&line, ' ', &digits);
    if (digits.size != 3 || !span_to_number(digits, 10, &number) || number < 100)
        return fail(err, "the first line has no status");
    *status = number;
    return parse_version(protocol, version, err);
}

bool http1_parse_response(struct span head, struct response *response, enum framing *framing,
                          int64_t *length, struct arena *arena, struct error *err)
{
    *response = (struct response){0};
    *framing = FRAMING_CLOSE;
    *length = 0;
    int version;
    if (!check_size(head, err) ||
        !parse_status_line(first_line(&head), &version, &response->status, err) ||
        !parse_fields(head, &response->headers, arena, err) ||
        !find_framing(&response->headers, version, framing, length, err)) {
        error_prepend(err, "the server's response is malformed");
        err->code = 502;
        return false;
    }
    if (response->status < 200 || response->status == 204 || response->status == 304) {
        *framing = FRAMING_NONE;
        *length = 0;
    }
    return true;
}

bool http_response_length(const struct headers *headers, int64_t *length, struct error *err)
{
    enum framing framing = FRAMING_CLOSE;
    *length = UNKNOWN_LENGTH;
    return find_framing(headers, 11, &framing, length, err);
}

const char *http1_reason_phrase(struct span head, int status, struct arena *arena)
{
    struct span line = first_line(&head), skipped;
    span_cut(&line, ' ', &skipped);
    span_cut(&line, ' ', &skipped);
    line = header_value_trim(line);
    return line.size && !has_control(line) ? arena_span(arena, line) : http_status_phrase(status);
}
