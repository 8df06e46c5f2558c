/* Unlike in a head, every line here must end in CRLF: servers differ on what a bare LF does. */
#include <ctype.h>
#include <sys/param.h>

#include "net-gateway/http/syntax.h"

enum {
    MAX_SIZE_LINE_BYTES = 4 << 10,
    MAX_TRAILER_BYTES = 32 << 10,
};

/* What a chunked body must go on with. */
enum state {
    SIZE_START,
    SIZE,
    SIZE_BLANK,
    EXTENSION,
    SIZE_LF,
    DATA,
    DATA_CR,
    DATA_LF,
    TRAILER_START,
    TRAILER,
    TRAILER_LF,
    LAST_LF,
};

struct body_decoder body_decoder_for(enum framing framing, int64_t length)
{
    return (struct body_decoder){
        .framing = framing,
        .done = framing == FRAMING_NONE || (framing == FRAMING_LENGTH && length == 0),
        .state = framing == FRAMING_CHUNKED ? SIZE_START : DATA,
        .left = framing == FRAMING_LENGTH ? length : 0,
    };
}

static bool move_to(struct body_decoder *decoder, enum state state)
{
    decoder->state = state;
    return true;
}

static bool read_size(struct body_decoder *decoder, char c, struct error *err)
{
    int digit = digit_value(c);
    if (digit >= 0 && decoder->state != SIZE_BLANK) {
        if (decoder->left > INT64_MAX >> 4)
            return fail_http(err, 400, "a chunk's size is too large; send smaller chunks");
        decoder->left = decoder->left << 4 | digit;
        return move_to(decoder, SIZE);
    }
    if (decoder->state == SIZE_START || !(c == '\r' || c == ';' || c == ' ' || c == '\t'))
        return fail_http(err, 400,
                         "a chunk's size is malformed; write hexadecimal digits and then CRLF");
    return move_to(decoder, c == '\r' ? SIZE_LF : c == ';' ? EXTENSION : SIZE_BLANK);
}

static bool skip_text(struct body_decoder *decoder, char c, enum state after_cr, struct error *err)
{
    if (c == '\r')
        return move_to(decoder, after_cr);
    return c == '\t' || !iscntrl((unsigned char)c) ||
           fail_http(err, 400,
                     "a line of the chunked body has a control character; end it with CRLF");
}

static bool read_lf(struct body_decoder *decoder, char c, enum state next, struct error *err)
{
    if (c != '\n')
        return fail_http(err, 400, "a line of the chunked body has a bare CR; end it with CRLF");
    if (decoder->state < TRAILER_START)
        decoder->overhead = 0;
    decoder->done = decoder->state == LAST_LF;
    return move_to(decoder, next);
}

static bool count_overhead(struct body_decoder *decoder, struct error *err)
{
    decoder->overhead++;
    if (decoder->state < TRAILER_START && decoder->overhead > MAX_SIZE_LINE_BYTES)
        return fail_http(err, 400, "a chunk's size line exceeds %d KiB; leave out its extensions",
                         MAX_SIZE_LINE_BYTES >> 10);
    if (decoder->overhead > MAX_TRAILER_BYTES)
        return fail_http(err, 431, "the trailers exceed %d KiB; send fewer",
                         MAX_TRAILER_BYTES >> 10);
    return true;
}

static bool read_framing(struct body_decoder *decoder, char c, struct error *err)
{
    switch (decoder->state) {
    case EXTENSION:
        return skip_text(decoder, c, SIZE_LF, err);
    case SIZE_LF:
        return read_lf(decoder, c, decoder->left ? DATA : TRAILER_START, err);
    case DATA_CR:
        return c == '\r' ? move_to(decoder, DATA_LF)
                         : fail_http(err, 400,
                                     "a chunk does not end where its size says; count its bytes, "
                                     "and follow them with CRLF");
    case DATA_LF:
        return read_lf(decoder, c, SIZE_START, err);
    case TRAILER_START:
        decoder->state = TRAILER;
        return skip_text(decoder, c, LAST_LF, err);
    case TRAILER:
        return skip_text(decoder, c, TRAILER_LF, err);
    case TRAILER_LF:
    case LAST_LF:
        return read_lf(decoder, c, TRAILER_START, err);
    default:
        return read_size(decoder, c, err);
    }
}

static size_t take_data(struct body_decoder *decoder, size_t available)
{
    if (decoder->framing == FRAMING_CLOSE)
        return available;
    size_t size = MIN((uint64_t)decoder->left, available);
    decoder->left -= size;
    if (decoder->left == 0 && decoder->framing == FRAMING_CHUNKED)
        decoder->state = DATA_CR;
    else if (decoder->left == 0)
        decoder->done = true;
    return size;
}

bool body_decode(struct body_decoder *decoder, struct span *input, struct span *data,
                 struct error *err)
{
    *data = (struct span){input->data, 0};
    for (; input->size && !decoder->done; *input = span_after(*input, 1)) {
        if (decoder->state == DATA) {
            *data = (struct span){input->data, take_data(decoder, input->size)};
            *input = span_after(*input, data->size);
            break;
        }
        if (!count_overhead(decoder, err) || !read_framing(decoder, input->data[0], err))
            return false;
    }
    return true;
}
