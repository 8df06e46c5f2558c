#include "net-gateway/http/coding.h"

#include <brotli/decode.h>
#include <strings.h>
#include <sys/param.h>
#include <zstd.h>

#define ZLIB_CONST
#include <zlib.h>

enum {
    STEP_BYTES = 64 << 10,
    GZIP_WINDOW_BITS = 16 + MAX_WBITS,
    ZSTD_WINDOW_BITS = 23, /* the most that RFC 9659 allows */
};

/* Both ends of one call to a library, which it moves on. */
struct step {
    const uint8_t *in;
    size_t in_size;
    uint8_t *out;
    size_t out_size;
};

struct decoder {
    enum decoded (*step)(struct decoder *decoder, struct step *step);
    bool ended;
    z_stream zlib;
    BrotliDecoderState *brotli;
    ZSTD_DCtx *zstd;
};

static void move_on(struct step *step, size_t read, size_t written)
{
    *step = (struct step){step->in + read, step->in_size - read, step->out + written,
                          step->out_size - written};
}

static enum decoded step_zlib(z_stream *zlib, int window_bits, struct step *step)
{
    if (!zlib->state && inflateInit2(zlib, window_bits) != Z_OK)
        return DECODED_NOTHING;
    zlib->next_in = step->in;
    zlib->avail_in = step->in_size;
    zlib->next_out = step->out;
    zlib->avail_out = step->out_size;
    int status = inflate(zlib, Z_NO_FLUSH);
    move_on(step, step->in_size - zlib->avail_in, step->out_size - zlib->avail_out);
    if (status == Z_STREAM_END)
        return DECODED_WHOLE;
    return status == Z_OK || status == Z_BUF_ERROR ? DECODED_PART : DECODED_NOTHING;
}

/* A gzip file may have several members, and most servers read them all. */
static enum decoded step_gzip(struct decoder *decoder, struct step *step)
{
    if (decoder->ended && inflateReset(&decoder->zlib) != Z_OK)
        return DECODED_NOTHING;
    return step_zlib(&decoder->zlib, GZIP_WINDOW_BITS, step);
}

/* "deflate" means zlib's wrapper, but some senders leave that off. A bare stream could start as the
 * wrapper does only by padding a stored block with bits that are set. */
static enum decoded step_deflate(struct decoder *decoder, struct step *step)
{
    if (decoder->ended)
        return DECODED_NOTHING;
    if (!decoder->zlib.state && step->in_size == 0)
        return DECODED_PART;
    bool bare = !decoder->zlib.state && (step->in[0] & 0x0F) != Z_DEFLATED;
    return step_zlib(&decoder->zlib, bare ? -MAX_WBITS : MAX_WBITS, step);
}

static enum decoded step_brotli(struct decoder *decoder, struct step *step)
{
    if (decoder->ended ||
        (!decoder->brotli && !(decoder->brotli = BrotliDecoderCreateInstance(NULL, NULL, NULL))))
        return DECODED_NOTHING;
    BrotliDecoderResult result = BrotliDecoderDecompressStream(
        decoder->brotli, &step->in_size, &step->in, &step->out_size, &step->out, NULL);
    if (result == BROTLI_DECODER_RESULT_SUCCESS)
        return DECODED_WHOLE;
    return result == BROTLI_DECODER_RESULT_ERROR ? DECODED_NOTHING : DECODED_PART;
}

static enum decoded step_zstd(struct decoder *decoder, struct step *step)
{
    if (!decoder->zstd && (!(decoder->zstd = ZSTD_createDCtx()) ||
                           ZSTD_isError(ZSTD_DCtx_setParameter(decoder->zstd, ZSTD_d_windowLogMax,
                                                               ZSTD_WINDOW_BITS))))
        return DECODED_NOTHING;
    ZSTD_inBuffer in = {step->in, step->in_size, 0};
    ZSTD_outBuffer out = {step->out, step->out_size, 0};
    size_t left = ZSTD_decompressStream(decoder->zstd, &out, &in);
    move_on(step, in.pos, out.pos);
    return ZSTD_isError(left) ? DECODED_NOTHING : left ? DECODED_PART : DECODED_WHOLE;
}

/* Uploaders put all but the first of these on files that they have not compressed. */
static bool is_no_coding(const char *name)
{
    static const char *const names[] = {"identity", "",     "none",       "binary",
                                        "utf-8",    "utf8", "aws-chunked"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (strcasecmp(name, names[i]) == 0)
            return true;
    }
    return false;
}

bool coding_is_named(const struct headers *headers)
{
    VEC_EACH (header, headers) {
        if (header_is(header, "Content-Encoding") && !is_no_coding(header->value))
            return true;
    }
    return false;
}

struct decoder *decoder_new(const struct headers *headers)
{
    static const struct {
        const char *name;
        enum decoded (*step)(struct decoder *decoder, struct step *step);
    } codings[] = {{"gzip", step_gzip},
                   {"x-gzip", step_gzip},
                   {"deflate", step_deflate},
                   {"br", step_brotli},
                   {"zstd", step_zstd}};
    if (headers_count(headers, "Content-Encoding") != 1)
        return NULL;
    for (size_t i = 0; i < COUNT_OF(codings); i++) {
        if (strcasecmp(headers_get(headers, "Content-Encoding"), codings[i].name) == 0) {
            struct decoder *decoder = allocate(sizeof *decoder);
            decoder->step = codings[i].step;
            return decoder;
        }
    }
    return NULL;
}

void decoder_restart(struct decoder *decoder)
{
    inflateEnd(&decoder->zlib);
    BrotliDecoderDestroyInstance(decoder->brotli);
    ZSTD_freeDCtx(decoder->zstd);
    *decoder = (struct decoder){decoder->step};
}

void decoder_free(struct decoder *decoder)
{
    if (decoder)
        decoder_restart(decoder);
    free(decoder);
}

enum decoded decoder_run(struct decoder *decoder, struct span *input, size_t limit,
                         struct buffer *out)
{
    for (bool moved = true; moved && !(decoder->ended && input->size == 0);) {
        size_t offered = MIN(input->size, STEP_BYTES), room = MIN(limit, STEP_BYTES);
        struct step step = {(const uint8_t *)input->data, offered,
                            (uint8_t *)buffer_reserve(out, room), room};
        enum decoded decoded = decoder->step(decoder, &step);
        size_t read = offered - step.in_size, written = room - step.out_size;
        buffer_resize(out, out->size + written);
        if (decoded == DECODED_NOTHING)
            return decoded;
        *input = span_after(*input, read);
        limit -= written;
        decoder->ended = decoded == DECODED_WHOLE;
        moved = read || written;
    }
    return decoder->ended && input->size == 0 ? DECODED_WHOLE : DECODED_PART;
}

enum decoded coding_undo(const struct headers *headers, struct span body, size_t limit,
                         struct buffer *out)
{
    if (!coding_is_named(headers))
        return DECODED_AS_IS;
    size_t start = out->size;
    struct decoder *decoder = decoder_new(headers);
    enum decoded decoded = decoder ? decoder_run(decoder, &body, limit, out) : DECODED_NOTHING;
    decoder_free(decoder);
    if (decoded == DECODED_NOTHING)
        buffer_resize(out, start);
    return decoded;
}
