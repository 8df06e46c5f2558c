#include "net-gateway/inspect/coding.h"

#include <strings.h>
#include <sys/param.h>

#define ZLIB_CONST
#include <zlib.h>

enum {
    STEP_BYTES = 64 << 10,
};

/* The last three are the `windowBits` with which zlib reads them. */
enum coding {
    CODING_NONE = 0,
    CODING_UNKNOWN = 1,
    CODING_DEFLATE = MAX_WBITS,
    CODING_BARE_DEFLATE = -MAX_WBITS,
    CODING_GZIP = 16 + MAX_WBITS,
};

/* "deflate" means zlib's wrapper, but some clients leave that off. */
static enum coding deflate_coding(struct span body)
{
    const unsigned char *start = (const unsigned char *)body.data;
    bool wrapped =
        body.size < 2 || ((start[0] & 0x0f) == Z_DEFLATED && (start[0] << 8 | start[1]) % 31 == 0);
    return wrapped ? CODING_DEFLATE : CODING_BARE_DEFLATE;
}

static enum coding coding_of(const struct headers *headers, struct span body)
{
    const char *name = headers_get(headers, "Content-Encoding");
    if (name && headers_count(headers, "Content-Encoding") > 1)
        return CODING_UNKNOWN;
    if (!name || !*name || strcasecmp(name, "identity") == 0)
        return CODING_NONE;
    if (strcasecmp(name, "gzip") == 0 || strcasecmp(name, "x-gzip") == 0)
        return CODING_GZIP;
    return strcasecmp(name, "deflate") == 0 ? deflate_coding(body) : CODING_UNKNOWN;
}

/* Moves `*body` past what it reads. Returns zlib's status. */
static int inflate_step(z_stream *stream, struct span *body, size_t room, struct buffer *out)
{
    size_t offered = MIN(body->size, STEP_BYTES);
    room = MIN(room, STEP_BYTES);
    stream->next_in = (const Bytef *)body->data;
    stream->avail_in = offered;
    stream->next_out = (Bytef *)buffer_reserve(out, room);
    stream->avail_out = room;
    int status = inflate(stream, Z_NO_FLUSH);
    buffer_resize(out, out->size + room - stream->avail_out);
    *body = span_after(*body, offered - stream->avail_in);
    return status;
}

enum decoded coding_undo(const struct headers *headers, struct span body, size_t limit,
                         struct buffer *out)
{
    enum coding coding = coding_of(headers, body);
    if (coding == CODING_NONE)
        return DECODED_AS_IS;
    if (coding != CODING_UNKNOWN && body.size == 0)
        return DECODED_PART;
    z_stream stream = {0};
    if (coding == CODING_UNKNOWN || inflateInit2(&stream, coding) != Z_OK)
        return DECODED_NOTHING;

    size_t start = out->size;
    int status = Z_OK;
    while (status == Z_OK) {
        status = inflate_step(&stream, &body, limit - (out->size - start), out);
        /* A gzip file may have several members, and most servers read them all. */
        if (status == Z_STREAM_END && body.size)
            status = coding == CODING_GZIP ? inflateReset(&stream) : Z_DATA_ERROR;
    }
    inflateEnd(&stream);
    if (status == Z_STREAM_END)
        return DECODED_WHOLE;
    if (status == Z_BUF_ERROR)
        return DECODED_PART;
    buffer_resize(out, start);
    return DECODED_NOTHING;
}
