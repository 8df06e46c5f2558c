#include "net-gateway/secrets/sieve.h"

#include "net-gateway/http/coding.h"

static bool fail_unsearchable(struct error *err)
{
    return fail(err, "its response is compressed in a way that Weir cannot search for secrets; "
                     "turn compression off in the client");
}

bool sieve_open(struct sieve *sieve, struct scrubber *scrubber, const struct headers *headers,
                struct error *err)
{
    *sieve = (struct sieve){scrubber, decoder_new(headers), messages_are_in(headers)};
    return sieve->decoder || !coding_is_named(headers) || fail_unsearchable(err);
}

void sieve_close(struct sieve *sieve)
{
    decoder_free(sieve->decoder);
    queue_clear(&sieve->waiting);
}

static bool scrub(struct sieve *sieve, struct span plain, struct buffer *out, struct error *err)
{
    if (sieve->in_messages)
        return messages_scrub(&sieve->message, sieve->scrubber, plain, out) ||
               fail_unsearchable(err);
    scrub_piece(sieve->scrubber, plain, out);
    return true;
}

bool sieve_run(struct sieve *sieve, struct queue *out, struct error *err)
{
    struct span input = queue_span(&sieve->waiting), rest = {0};
    sieve->has_more |= input.size > 0;
    if (!sieve->has_more || queue_size(out) >= QUEUE_FULL)
        return true;
    cleanup_buffer struct buffer plain = {0};
    if (sieve->decoder) {
        rest = input;
        enum decoded decoded = decoder_run(sieve->decoder, &rest, QUEUE_FULL, &plain);
        if (decoded == DECODED_NOTHING)
            return fail(err, "its compressed response is damaged");
        sieve->unfinished = decoded == DECODED_PART;
    }
    sieve->has_more = plain.size == QUEUE_FULL;
    bool scrubbed = scrub(sieve, sieve->decoder ? buffer_span(&plain) : input, &out->bytes, err);
    queue_drop(&sieve->waiting, input.size - rest.size);
    return scrubbed;
}

bool sieve_finish(struct sieve *sieve, struct queue *out, struct error *err)
{
    if (sieve->unfinished)
        return fail(err, "its compressed response ends early");
    scrub_finish(sieve->scrubber, &out->bytes);
    return true;
}
