/* Scrubbing keeps lengths, so the size of a message's last frame is known when it starts, and its
 * payload streams through. Earlier fragments are cut anew, as each may end in bytes to hold back.
 */
#include "net-gateway/secrets/frames.h"

enum {
    FINAL = 0x80, /* in a head's first byte */
    EXTENSIONS = 0x70,
    OPCODE = 0x0F,
    CONTROL = 0x08,

    CONTINUATION = 0,
    BINARY = 2,
    CLOSE = 8,
    PONG = 10,

    MASKED = 0x80, /* in its second */
    LONGEST_SHORT = 125,
    TWO_BYTE_SIZE = 126,
    EIGHT_BYTE_SIZE = 127,
};

struct frame_scrubber {
    struct scrubber *scrubber;
    unsigned char head[10];
    size_t head_size; /* so far */
    uint64_t left;    /* of the payload, once the head is whole */
    bool in_message;
    int opcode;            /* for the next data frame that is sent */
    size_t held;           /* bytes of the message that `scrubber` has not given back */
    struct buffer control; /* the payload so far of a control frame */
};

struct frame_scrubber *frame_scrubber_new(struct scrubber *scrubber)
{
    struct frame_scrubber *frames = allocate(sizeof *frames);
    frames->scrubber = scrubber;
    return frames;
}

void frame_scrubber_free(struct frame_scrubber *frames)
{
    if (frames)
        buffer_free(&frames->control);
    free(frames);
}

static void add_head(struct buffer *out, int first_byte, uint64_t size)
{
    int extra = size <= LONGEST_SHORT ? 0 : size <= UINT16_MAX ? 2 : 8;
    buffer_add_char(out, first_byte);
    buffer_add_char(out, extra == 0 ? size : extra == 2 ? TWO_BYTE_SIZE : EIGHT_BYTE_SIZE);
    while (extra--)
        buffer_add_char(out, size >> 8 * extra);
}

static bool head_is_whole(const struct frame_scrubber *frames)
{
    int size = frames->head[1] & ~MASKED;
    return frames->head_size == (size == EIGHT_BYTE_SIZE ? 10 : size == TWO_BYTE_SIZE ? 4 : 2);
}

static const char *fault_of_frame(const struct frame_scrubber *frames)
{
    int opcode = frames->head[0] & OPCODE;
    if (frames->head[1] & MASKED)
        return "is masked";
    if (frames->head[0] & EXTENSIONS)
        return "uses an extension, such as compression";
    if ((opcode > BINARY && opcode < CLOSE) || opcode > PONG)
        return "is of an unknown kind";
    if (frames->left > INT64_MAX - frames->held)
        return "has an impossible length";
    if (opcode & CONTROL) {
        bool fits = frames->head[0] & FINAL && frames->left <= LONGEST_SHORT;
        return fits ? NULL : "is a control frame, but long or in fragments";
    }
    if (frames->in_message != (opcode == CONTINUATION))
        return frames->in_message ? "starts a message within another" : "continues no message";
    return NULL;
}

static bool start_frame(struct frame_scrubber *frames, struct buffer *out, struct error *err)
{
    frames->left = frames->head_size == 2 ? frames->head[1] : 0;
    for (size_t i = 2; i < frames->head_size; i++)
        frames->left = frames->left << 8 | frames->head[i];
    const char *fault = fault_of_frame(frames);
    if (fault)
        return fail(err, "cannot scrub a WebSocket frame from the server: it %s", fault);
    if (frames->head[0] & CONTROL)
        return true;

    if (!frames->in_message)
        frames->opcode = frames->head[0] & OPCODE;
    frames->in_message = !(frames->head[0] & FINAL);
    if (!frames->in_message)
        add_head(out, FINAL | frames->opcode, frames->held + frames->left);
    return true;
}

static void add_fragment(struct frame_scrubber *frames, struct span piece, struct buffer *out)
{
    cleanup_buffer struct buffer scrubbed = {0};
    scrub_piece(frames->scrubber, piece, &scrubbed);
    frames->held = frames->held + piece.size - scrubbed.size;
    if (scrubbed.size == 0)
        return;
    add_head(out, frames->opcode, scrubbed.size);
    buffer_add(out, scrubbed.data, scrubbed.size);
    frames->opcode = CONTINUATION;
}

static void take_payload(struct frame_scrubber *frames, struct span piece, struct buffer *out)
{
    frames->left -= piece.size;
    if (frames->head[0] & CONTROL)
        buffer_add(&frames->control, piece.data, piece.size);
    else if (frames->head[0] & FINAL)
        scrub_piece(frames->scrubber, piece, out);
    else
        add_fragment(frames, piece, out);
}

static void end_frame(struct frame_scrubber *frames, struct buffer *out)
{
    if (frames->head[0] & CONTROL) {
        add_head(out, frames->head[0], frames->control.size);
        scrub_whole(frames->scrubber, buffer_span(&frames->control), out);
        buffer_resize(&frames->control, 0);
    } else if (frames->head[0] & FINAL) {
        scrub_finish(frames->scrubber, out);
        frames->held = 0;
    }
    frames->head_size = 0;
}

bool frames_scrub(struct frame_scrubber *frames, struct span input, struct buffer *out,
                  struct error *err)
{
    for (size_t at = 0; at < input.size;) {
        if (head_is_whole(frames)) {
            size_t size = frames->left < input.size - at ? frames->left : input.size - at;
            take_payload(frames, (struct span){input.data + at, size}, out);
            at += size;
        } else {
            frames->head[frames->head_size++] = input.data[at++];
            if (!head_is_whole(frames))
                continue;
            if (!start_frame(frames, out, err))
                return false;
        }
        if (frames->left == 0)
            end_frame(frames, out);
    }
    return true;
}
