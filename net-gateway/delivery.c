#include "net-gateway/delivery.h"

#include "net-gateway/mcp/direct.h"
#include "net-gateway/reply.h"

/* An open-ended response may pause until the client has answered what the scrubber holds. */
static void release_in_pauses(struct exchange *exchange, struct queue *out)
{
    if (!exchange->scrubber || exchange->reply.length != UNKNOWN_LENGTH ||
        exchange->sieve.in_messages)
        return;
    exchange_await_more(exchange, exchange->outcome.bytes_received, PAUSE_MILLISECONDS);
    /* Until it has taken everything, it may be the client that has paused. */
    if (exchange->impatient && reply_backlog(exchange) == 0 && !exchange->sieve.has_more)
        scrub_pause(exchange->scrubber, &out->bytes);
}

static bool sift(struct exchange *exchange, struct queue *out, bool *ended, struct error *err)
{
    struct sieve *sieve = &exchange->sieve;
    if (!sieve_run(sieve, out, err))
        return false;
    if (exchange_carries_mcp(exchange) || (sieve->decoder && !sieve->keeps_coding))
        reply_drop_coding(exchange);
    release_in_pauses(exchange, out);
    *ended &= !sieve->has_more;
    return !*ended || sieve_finish(sieve, out, err);
}

static bool mediate(struct exchange *exchange, bool *ended, struct error *err)
{
    if (exchange->reply.status && (queue_size(&exchange->download) >= QUEUE_FULL ||
                                   (queue_size(direct_input(exchange->direct)) >= QUEUE_FULL &&
                                    direct_is_held(exchange->direct)))) {
        *ended = false;
        return true;
    }
    CLEANUP(queue_clear) struct queue sifted = {0};
    if (exchange->sieve.is_open && !sift(exchange, &sifted, ended, err))
        return false;
    queue_move(direct_input(exchange->direct), &sifted);
    *ended = direct_deliver(exchange->direct, *ended);
    return true;
}

bool delivery_advance(struct exchange *exchange, struct error *err)
{
    bool ended = exchange->stage == STAGE_SIEVING;
    size_t before = reply_backlog(exchange);
    if (exchange->direct
            ? !mediate(exchange, &ended, err)
            : exchange->sieve.is_open && !sift(exchange, &exchange->download, &ended, err))
        return false;
    if (reply_backlog(exchange) != before ||
        (exchange->sieve.has_more && queue_size(&exchange->download) < QUEUE_FULL))
        connection_wake(exchange->connection);
    if (!ended)
        return true;
    bool came_whole = exchange->stage == STAGE_SIEVING;
    exchange_report(exchange, came_whole,
                    came_whole ? "" : "its MCP answer took too long or was too large");
    exchange_end(exchange);
    return true;
}
