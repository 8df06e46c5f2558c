/* The syntax of HTTP/1 (RFC 9112). Pure. Whatever two servers could frame differently is an error,
 * made with fail_http. */
#pragma once

#include "net-gateway/http/message.h"

enum guess {
    GUESS_NO,
    GUESS_YES,
    GUESS_NEED_MORE,
};

/* Whether a connection's first bytes are an HTTP/1 request line, even a faulty one. Answers no at
 * the first byte that rules it out, so that a client of another protocol is not kept waiting. */
enum guess http1_recognise(struct span start);

/* The size of the head that starts `bytes`, or 0 if its end has not come. `*searched` starts at 0
 * for each head, and keeps repeated calls linear. */
size_t http1_head_size(struct span bytes, size_t *searched);

/* `head` is a whole one. On failure, `request` has what was understood, and "" for the rest. */
bool http1_parse_request(struct span head, struct request *request, struct arena *arena,
                         struct error *err) MUST_CHECK;
/* Of a response to a GET. */
bool http1_parse_response(struct span head, struct response *response, enum framing *framing,
                          int64_t *length, struct arena *arena, struct error *err) MUST_CHECK;
/* The words that end the status line at the start of `head`, or else the usual ones. */
const char *http1_reason_phrase(struct span head, int status, struct arena *arena);
/* Sets the length of a response's body, or UNKNOWN_LENGTH, from headers of any version. */
bool http_response_length(const struct headers *headers, int64_t *length,
                          struct error *err) MUST_CHECK;
/* One "Name: value" line, with or without its line end. */
bool http1_parse_header(struct span line, struct header *header, struct arena *arena,
                        struct error *err) MUST_CHECK;

/* Takes a body out of its framing. Start it with body_decoder_for. */
struct body_decoder {
    enum framing framing;
    bool done;
    int state;
    int64_t left;    /* of the body or the chunk */
    size_t overhead; /* bytes of the current size line, or of the trailers */
};

struct body_decoder body_decoder_for(enum framing framing, int64_t length);
/* Consumes from the front of `*input`, and sets `*data` to the next run of the body, which points
 * into it and may be empty. Call it until `*input` is empty or `done` is set; it needs nothing kept
 * between calls. Chunk extensions and trailers are dropped. */
bool body_decode(struct body_decoder *decoder, struct span *input, struct span *data,
                 struct error *err) MUST_CHECK;

/* "Forbidden" for 403, or "" for a status that has no usual phrase. */
const char *http_status_phrase(int status);
