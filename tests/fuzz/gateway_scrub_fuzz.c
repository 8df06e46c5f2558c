/* The input is a byte that sizes the pieces, a secret up to a NUL, and a response, which is also
 * read as gRPC messages and as WebSocket frames. */
#include "net-gateway/secrets/frames.h"
#include "net-gateway/secrets/messages.h"
#include "tests/fuzz/require.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct span next_piece(struct span *rest, size_t step)
{
    struct span piece = {rest->data, step < rest->size ? step : rest->size};
    *rest = span_after(*rest, piece.size);
    return piece;
}

static void check_stream(struct scrubber *scrubber, struct span secret, struct span text,
                         size_t step)
{
    cleanup_buffer struct buffer whole = {0}, exact = {0}, prompt = {0};
    scrub_whole(scrubber, text, &whole);
    require(memchr(secret.data, '*', secret.size) ||
            !memmem(whole.data, whole.size, secret.data, secret.size));

    for (struct span rest = text; rest.size;)
        scrub_piece(scrubber, next_piece(&rest, step), &exact);
    scrub_finish(scrubber, &exact);
    require(span_equal(buffer_span(&exact), buffer_span(&whole)));

    for (struct span rest = text; rest.size; scrub_pause(scrubber, &prompt))
        scrub_piece(scrubber, next_piece(&rest, step), &prompt);
    scrub_finish(scrubber, &prompt);
    require(prompt.size == text.size);
    for (size_t i = 0; i < text.size; i++)
        require(prompt.data[i] == whole.data[i] || prompt.data[i] == text.data[i]);

    cleanup_buffer struct buffer messages = {0};
    struct message_position position = {0};
    bool plain = true;
    for (struct span rest = text; plain && rest.size;)
        plain = messages_scrub(&position, scrubber, next_piece(&rest, step), &messages);
    scrub_finish(scrubber, &messages);
    require(plain ? messages.size == text.size : messages.size < text.size);
}

static bool pass_frames(struct scrubber *scrubber, struct span input, size_t step,
                        struct buffer *out)
{
    struct frame_scrubber *frames = frame_scrubber_new(scrubber);
    struct error err;
    bool ok = true;
    while (ok && input.size)
        ok = frames_scrub(frames, next_piece(&input, step), out, &err);
    frame_scrubber_free(frames);
    cleanup_buffer struct buffer dropped = {0};
    scrub_finish(scrubber, &dropped);
    return ok;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span text = {(const char *)data, size}, secret;
    if (size == 0)
        return 0;
    size_t step = 1 + data[0];
    text = span_after(text, 1);
    if (!span_cut(&text, '\0', &secret) || secret.size == 0 || secret.size > 100)
        return 0;
    struct secret_value value = {0, true, secret.data, "", ""};
    struct scrubber *scrubber = scrubber_new((struct secret_values){&value, 1});
    check_stream(scrubber, secret, text, step);

    /* What comes out is well formed, even where what went in turns out not to be. */
    cleanup_buffer struct buffer once = {0}, twice = {0};
    pass_frames(scrubber, text, step, &once);
    require(pass_frames(scrubber, buffer_span(&once), SIZE_MAX, &twice));
    scrubber_free(scrubber);
    return 0;
}
