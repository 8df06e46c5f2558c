#include "net-gateway/greeting.h"

#include <openssl/err.h>

#include "net-gateway/http/http1.h"
#include "net-gateway/http/http2.h"
#include "net-gateway/http/syntax.h"
#include "net-gateway/mcp/proxy.h"
#include "net-gateway/tunnel.h"

enum {
    TLS_HANDSHAKE_RECORD = 22,
    /* For a client that waits for its server to speak first, as MySQL's and SMTP's do. */
    SILENCE_MILLISECONDS = 3000,
};

/* They differ only in their deadlines. */
static const struct protocol greeting, first_line;

static void await_first_line(struct connection *connection)
{
    connection_speak(connection, &first_line, NULL);
    connection_set_deadline(connection, HEAD_MILLISECONDS);
}

static void refuse_other_protocol(struct connection *connection, bool tell, const char *what)
{
    cleanup_arena struct arena arena = {0};
    connection_refuse(connection, tell,
                      "%s, and only HTTP and HTTPS can pass here. For another protocol, the "
                      "operator can add \"%s\" to network.tunnels in weir.json and permit "
                      "net:connect to it",
                      what, endpoint_text(connection->dialled, 0, &arena));
}

static void refuse_handshake(struct connection *connection)
{
    /* One that only hangs up may have had no more need of the connection. */
    const char *cause = ERR_reason_error_string(connection->stream.tls_error);
    connection_refuse(connection, cause != NULL,
                      "its TLS handshake with Weir failed (%s). A program with certificates of its "
                      "own must also trust /run/weir/ca.pem; for one that pins them or presents "
                      "its own, the operator can add the host to network.tunnels",
                      cause ? cause : "the client hung up");
}

static void start_tls(struct connection *connection)
{
    struct gateway *gateway = connection->gateway;
    SSL *tls;
    switch (tls_server_start(&gateway->tls, &gateway->broker, connection->dialled.host, &tls)) {
    case TLS_STARTED:
        stream_start_tls(&connection->stream, tls);
        connection_wake(connection);
        break;
    case TLS_FAILED:
        connection_refuse(connection, true, "Weir could not make a certificate for it");
        break;
    case TLS_WAITING:
        break;
    }
}

/* Clients open spare connections, and leave them idle. */
static bool may_stay_silent(const struct connection *connection)
{
    const SSL *tls = connection->stream.tls;
    return tls ? SSL_is_init_finished(tls)
               : connection->dialled.port == 80 || connection->dialled.port == 443;
}

static void await_first_bytes(struct connection *connection)
{
    const struct stream *stream = &connection->stream;
    if (may_stay_silent(connection)) {
        connection_set_deadline(connection, 0);
        if (stream->ended)
            connection_finish(connection);
    } else if (stream->ended && stream->tls) {
        refuse_handshake(connection);
    } else if (stream->ended) {
        refuse_other_protocol(connection, false, "it sent nothing");
    }
}

static void greet(struct connection *connection)
{
    struct stream *stream = &connection->stream;
    struct span start = queue_span(&stream->in);
    if (stream->tls && SSL_is_init_finished(stream->tls) && tls_chose_http2(stream->tls)) {
        http2_start(connection);
        return;
    }
    if (start.size == 0) {
        await_first_bytes(connection);
        return;
    }
    if (!stream->tls && start.data[0] == TLS_HANDSHAKE_RECORD) {
        connection_set_deadline(connection, HEAD_MILLISECONDS);
        start_tls(connection);
        return;
    }
    enum guess guess = start.size > MAX_HEAD_BYTES ? GUESS_YES : http1_recognise(start);
    if (guess == GUESS_YES && starts_with(start.data, "PRI * HTTP/2"))
        http2_start(connection);
    else if (guess == GUESS_YES)
        http1_start(connection);
    else if (guess == GUESS_NO || stream->ended)
        refuse_other_protocol(connection, true, "it does not speak HTTP");
    else if (connection->protocol != &first_line)
        await_first_line(connection);
}

static void expire(struct connection *connection)
{
    const struct stream *stream = &connection->stream;
    if (stream->tls && !SSL_is_init_finished(stream->tls))
        connection_refuse(connection, true, "its TLS handshake took more than %d seconds",
                          HEAD_MILLISECONDS / 1000);
    else
        refuse_other_protocol(connection, true,
                              queue_size(&stream->in) ? "it did not finish its first line"
                                                      : "it sent nothing");
}

static const struct protocol greeting = {greet, expire}, first_line = {greet, expire};

void greeting_start(struct connection *connection)
{
    struct gateway *gateway = connection->gateway;
    if (gateway->connection_count > MAX_CONNECTIONS) {
        connection_refuse(connection, true, "the session has %d connections open; close some",
                          MAX_CONNECTIONS);
    } else if (endpoint_matches((struct endpoint){MCP_HOST, MCP_PORT}, connection->dialled)) {
        proxy_start(connection);
    } else if (endpoints_match(gateway->setup.network.tunnels, connection->dialled)) {
        tunnel_start(connection);
    } else {
        connection_speak(connection, &greeting, NULL);
        connection_set_deadline(connection, SILENCE_MILLISECONDS);
    }
}

void greetings_wake(struct gateway *gateway, const char *host)
{
    struct connection *connection;
    TAILQ_FOREACH (connection, &gateway->connections, link) {
        if (connection->protocol == &greeting && string_equal(connection->dialled.host, host))
            connection_wake(connection);
    }
}
