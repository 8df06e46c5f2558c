/* HTTP messages, whatever version carried them. Strings lie in their exchange's arena. */
#pragma once

#include "common/messages/network.h"

enum {
    MAX_HEAD_BYTES = 128 << 10,
    MAX_HEADERS = 512,
    HEAD_MILLISECONDS = 20000, /* from its first byte to its last */
};

/* A name keeps the case that it came in. A value has no NUL, CR or LF, and no space at its ends. */
struct header {
    const char *name;
    const char *value;
};

/* Release `items` with free. */
struct headers {
    struct header *items;
    size_t count;
    size_t capacity;
};

/* Without the spaces and tabs at its ends. */
struct span header_value_trim(struct span text);

/* Names are matched without regard to case. */
bool header_is(const struct header *header, const char *name);
/* Looks at every such header, since servers differ on which of two counts. */
bool headers_mention(const struct headers *headers, const char *name, const char *text);
/* The first such value, or NULL. */
const char *headers_get(const struct headers *headers, const char *name);
size_t headers_count(const struct headers *headers, const char *name);
/* Whether any such header's comma-separated list has `token`, in any case. */
bool headers_have_token(const struct headers *headers, const char *name, const char *token);
void headers_remove(struct headers *headers, const char *name);
/* Replaces all of that name. Keeps the pointers. */
void headers_set(struct headers *headers, const char *name, const char *value);
/* Removes those that concern one connection only, those that Connection names among them. */
void headers_remove_hop_by_hop(struct headers *headers);

/* These append HTTP/1 header lines. */
void header_put(struct buffer *out, const char *name, const char *value);
void headers_put(struct buffer *out, const struct headers *headers);

/* How a body's end is known. */
enum framing {
    FRAMING_NONE,
    FRAMING_LENGTH,
    FRAMING_CHUNKED, /* or by the end of an HTTP/2 stream */
    FRAMING_CLOSE,   /* responses only */
};

struct request {
    const char *method;    /* in upper case */
    const char *target;    /* as it came; once resolved, what is to be sent: "/path?query" or "*" */
    const char *authority; /* from Host or :authority, or NULL. Host is not among `headers` */
    struct headers headers; /* without Content-Length and Transfer-Encoding */
    enum framing framing;
    int64_t length; /* for FRAMING_LENGTH, which may be 0 */
    int version;    /* 10, 11 or 20 */
};

struct response {
    int status;
    struct headers headers; /* as they came */
};

/* `error.code` for a fault in a request is the status to answer with. */
#define fail_http(err, status, ...) \
    (error_set(err, __VA_ARGS__), (err)->code = (status), error_false())
