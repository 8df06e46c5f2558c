/* A whole connection from the sandbox, with a broker that refuses everything. The first byte
 * chooses how it starts and what rules read, and the second the size of the pieces. */
#include <sys/param.h>
#include <sys/socket.h>

#include "net-gateway/greeting.h"
#include "tests/fuzz/require.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum {
    MOST_TURNS = 10000 /* more than this with no input is a busy loop */
};

static struct gateway gateway;
static struct channel broker;

static void open_gateway(void)
{
    struct error err;
    int ends[2];
    require(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    gateway.broker = channel_over(ends[0]);
    gateway.outcomes = channel_over(-1); /* nothing is allowed, so to send one is to fail */
    broker = channel_over(ends[1]);
    TAILQ_INIT(&gateway.tickets);
    TAILQ_INIT(&gateway.connections);
    TAILQ_INIT(&gateway.awake);
    TAILQ_INIT(&gateway.trunks);
    TAILQ_INIT(&gateway.dialogues);
    gateway.base = event_base_new();
    require(gateway.base && pools_open(&gateway.pools, gateway.base, &err));
}

static void refuse(struct message *message)
{
    if (message->type == MESSAGE_NET_WITHDRAW)
        return;
    if (message->type == MESSAGE_WANT_CERTIFICATE) {
        tls_server_certify(&gateway.tls, "a", SPAN(""));
        greetings_wake(&gateway, "a");
        return;
    }
    cleanup_arena struct arena arena = {0};
    cleanup_buffer struct buffer payload = {0};
    struct net_request request;
    require(message->type == MESSAGE_NET_REQUEST &&
            net_request_read(&message->payload, &request, &arena));
    require(string_equal(request.to.host, "a") && request.to.port == 80);
    net_verdict_put(&payload, &(struct net_verdict){request.ticket, NET_REFUSED, 1, 0, "no\n"});
    struct reader verdict = {buffer_span(&payload)};
    require(tickets_on_verdict(&gateway, &verdict));
}

/* libcurl is never run, so nothing could be dialled even if the gateway asked for it. */
static void settle(int client)
{
    static char discarded[64 << 10];
    struct error err;
    for (int turn = 0; turn < MOST_TURNS; turn++) {
        require(event_base_loop(gateway.base, EVLOOP_ONCE | EVLOOP_NONBLOCK) >= 0);
        if (TAILQ_EMPTY(&gateway.awake) && TAILQ_EMPTY(&gateway.tickets))
            return;
        require(connections_serve(&gateway, &err));
        require(!pools_are_due(&gateway.pools) && TAILQ_EMPTY(&gateway.trunks));
        require(channel_fill(&broker, CHANNEL_NO_WAIT, &err));
        for (struct message message; channel_next(&broker, &message);)
            refuse(&message);
        while (recv(client, discarded, sizeof discarded, MSG_DONTWAIT) > 0)
            continue;
    }
    abort();
}

static void feed(int client, struct span input, size_t step)
{
    for (size_t at = 0; at < input.size; at += step) {
        send(client, input.data + at, MIN(step, input.size - at), MSG_DONTWAIT | MSG_NOSIGNAL);
        settle(client);
    }
}

#define PREFACE "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* Few random inputs would get past these. The last has opened a POST on stream 1. */
    const struct span starts[] = {
        SPAN(""),
        SPAN("GET / HTTP/1.1\r\nHost: a\r\n"),
        SPAN("POST /git-receive-pack HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n"),
        SPAN(PREFACE),
        SPAN(PREFACE "\0\0\6\1\4\0\0\0\1\x83\x86\x84\1\1a"),
    };
    if (size < 2)
        return 0;
    if (!gateway.base)
        open_gateway();
    gateway.setup.rules_read_detected = data[0] & 0x80;

    int ends[2];
    require(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    greeting_start(connection_new(&gateway, ends[0], (struct endpoint){"a", 80}, 0));
    feed(ends[1], starts[data[0] % COUNT_OF(starts)], QUEUE_FULL);
    feed(ends[1], (struct span){(const char *)data + 2, size - 2}, 1 + data[1]);
    shutdown(ends[1], SHUT_WR);
    settle(ends[1]);
    close(ends[1]);
    require(gateway.connection_count == 0 && gateway.exchange_count == 0 &&
            gateway.gathered_bytes == 0);
    return 0;
}
