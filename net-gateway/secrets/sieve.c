#include "net-gateway/secrets/sieve.h"

#include "net-gateway/http/coding.h"

enum {
    HELD_BYTES = 2 * QUEUE_FULL
};

static bool fail_unsearchable(struct error *err)
{
    return fail(err, "its response is withheld, as it is compressed in a way that Weir cannot "
                     "search for secrets");
}

bool sieve_open(struct sieve *sieve, struct scrubber *scrubber, const struct headers *headers,
                struct error *err)
{
    *sieve = (struct sieve){scrubber, decoder_new(headers), true, messages_are_in(headers)};
    return sieve->decoder || !coding_is_named(headers) || fail_unsearchable(err);
}

void sieve_close(struct sieve *sieve)
{
    decoder_free(sieve->decoder);
    queue_clear(&sieve->waiting);
    queue_clear(&sieve->searched);
}

static bool scrub(struct sieve *sieve, struct span plain, struct buffer *out, struct error *err)
{
    if (!sieve->scrubber) {
        buffer_add(out, plain.data, plain.size);
        return true;
    }
    if (sieve->in_messages)
        return messages_scrub(&sieve->message, sieve->scrubber, plain, out) ||
               fail_unsearchable(err);
    scrub_piece(sieve->scrubber, plain, out);
    return true;
}

static void let_go(struct sieve *sieve, size_t size, struct queue *out)
{
    queue_add(out, (struct span){queue_span(&sieve->searched).data, size});
    queue_drop(&sieve->searched, size);
    sieve->has_let_go = true;
}

static bool keep_coding(struct sieve *sieve, struct span plain, size_t coded_size,
                        struct queue *out, struct error *err)
{
    cleanup_buffer struct buffer unwanted = {0};
    scrub_piece(sieve->scrubber, plain, &unwanted);
    queue_add(&sieve->searched, (struct span){queue_span(&sieve->waiting).data, coded_size});
    queue_drop(&sieve->waiting, coded_size);
    if (!scrubber_has_found(sieve->scrubber)) {
        if (queue_size(&sieve->searched) > HELD_BYTES)
            let_go(sieve, queue_size(&sieve->searched) - HELD_BYTES, out);
        return true;
    }
    if (sieve->has_let_go)
        return fail(err, "its response is a compressed file with a secret in it");
    scrub_finish(sieve->scrubber, &unwanted);
    decoder_restart(sieve->decoder);
    queue_move(&sieve->searched, &sieve->waiting);
    queue_move(&sieve->waiting, &sieve->searched);
    sieve->keeps_coding = false;
    return sieve->has_more = true;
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
    if (sieve->keeps_coding)
        return keep_coding(sieve, buffer_span(&plain), input.size - rest.size, out, err);
    bool scrubbed = scrub(sieve, sieve->decoder ? buffer_span(&plain) : input, &out->bytes, err);
    queue_drop(&sieve->waiting, input.size - rest.size);
    return scrubbed;
}

bool sieve_finish(struct sieve *sieve, struct queue *out, struct error *err)
{
    if (sieve->unfinished)
        return fail(err, "its compressed response ends early");
    if (sieve->keeps_coding)
        let_go(sieve, queue_size(&sieve->searched), out);
    else if (sieve->scrubber)
        scrub_finish(sieve->scrubber, &out->bytes);
    return true;
}
