#include "net-gateway/upstream/dial.h"

#include <fcntl.h>
#include <netinet/in.h>

#include "common/clock.h"
#include "net-gateway/upstream/reach.h"
#include "net-gateway/upstream/roots.h"

enum {
    CONNECT_SECONDS = 30,
    PROBE_MILLISECONDS = 2000,
    PROBES_KEPT = 256,
    PROBES_KEPT_MICROSECONDS = 300 * MICROSECONDS_PER_SECOND,
};

struct destination destination_of(struct exchange *exchange)
{
    struct connection *connection = exchange->connection;
    bool is_granted =
        connection->server && host_classify(connection->dialled.host) != ADDRESS_PUBLIC;
    return (struct destination){.gateway = connection->gateway,
                                .scheme = exchange_scheme(exchange),
                                .to = connection->dialled,
                                .is_granted = is_granted,
                                .arena = &exchange->arena,
                                .wake = connection_wake,
                                .context = connection};
}

static struct gateway *gateway_of(const struct dial *dial)
{
    return dial->destination.gateway;
}

/* Its connection is its own, and ends with it. */
static bool is_raw(const struct dial *dial)
{
    return dial->pool == &dial->pool->all->each[POOL_RAW];
}

static bool check_address(struct dial *dial, const struct curl_sockaddr *target)
{
    struct address address;
    struct error err;
    int port;
    if (!address_of_socket(&target->addr, target->addrlen, &address, &port))
        return false;
    if (dial->destination.is_granted && address_classify(address) != ADDRESS_METADATA)
        return true;
    if (reach_check_address(&gateway_of(dial)->setup.network, dial->destination.to, address, &err))
        return true;
    dial->refusal = arena_string(dial->destination.arena, err.message);
    return false;
}

/* libcurl connects the socket to this very address. */
static curl_socket_t open_socket(void *context, curlsocktype purpose, struct curl_sockaddr *target)
{
    (void)purpose;
    struct dial *dial = context;
    if (!*dial->proxy && !check_address(dial, target))
        return CURL_SOCKET_BAD;
    dial->dialled = true;
    cleanup_fd int fd = socket(target->family, target->socktype | SOCK_CLOEXEC, target->protocol);
    struct address address;
    if (address_of_socket(&target->addr, target->addrlen, &address, &(int){0}) &&
        address_classify(address) == ADDRESS_LOOPBACK &&
        setsockopt(fd, IPPROTO_IP, IP_TTL, &(int){GATEWAY_LOOPBACK_TTL}, sizeof(int)) < 0)
        return CURL_SOCKET_BAD;
    if (fd >= 0 && !is_raw(dial))
        pools_keep_watching(dial->pool->all, fd);
    return take_fd(&fd);
}

static curl_socket_t only_check(void *context, curlsocktype purpose, struct curl_sockaddr *target)
{
    (void)purpose;
    check_address(context, target);
    return CURL_SOCKET_BAD;
}

X509_STORE *dial_roots(struct gateway *gateway)
{
    return gateway->pools.roots = gateway->pools.roots ?: roots_new(gateway->setup.roots);
}

static CURLcode prepare_tls(CURL *easy, void *tls_context, void *context)
{
    (void)easy;
    struct dial *dial = context;
    struct gateway *gateway = gateway_of(dial);
    bool is_with_proxy = dial->handshakes++ == 0 && starts_with(dial->proxy, "https");
    if (dial->insists_on_http2 && !is_with_proxy)
        SSL_CTX_set_alpn_protos(tls_context, (const unsigned char *)"\2h2", 3);
    X509_STORE *roots = dial_roots(gateway);
    tls_be_frugal(tls_context);
    SSL_CTX_set_mode(tls_context, SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    return roots && SSL_CTX_set1_verify_cert_store(tls_context, roots) ? CURLE_OK
                                                                       : CURLE_SSL_CACERT_BADFILE;
}

static void finish(struct pool_member *member, CURLcode result)
{
    struct dial *dial = CONTAINER_OF(member, struct dial, member);
    dial->finished = true;
    dial->result = result;
    dial->destination.wake(dial->destination.context);
}

static bool open_handle(struct dial *dial, struct destination destination, enum pool_kind kind)
{
    struct pools *pools = &destination.gateway->pools;
    const char *url = arena_printf(destination.arena, "%s://%s/",
                                   *destination.scheme ? destination.scheme : "http",
                                   endpoint_text(destination.to, 0, destination.arena));
    *dial = (struct dial){{finish}, destination, curl_easy_init(), &pools->each[kind], .proxy = ""};
    /* Without QUICK_EXIT, giving up during a lookup would wait for the resolver's thread. */
    return dial->easy && SET(URL, url) && SET(PRIVATE, &dial->member) &&
           SET(ERRORBUFFER, dial->problem) && SET(SHARE, pools->shared) && SET(NOSIGNAL, 1L) &&
           SET(QUICK_EXIT, 1L) && SET(OPENSOCKETDATA, dial) && SET(NOPROXY, "");
}

/* A proxy looks the name up for itself, so this is as near as the address can be checked. Where
 * only the proxy can look it up, it is left to the proxy. */
static bool open_probe(struct dial *dial, struct destination destination)
{
    return open_handle(dial, destination, POOL_RAW) && SET(PROXY, "") && SET(CONNECT_ONLY, 1L) &&
           SET(OPENSOCKETFUNCTION, only_check) && SET(CONNECTTIMEOUT_MS, (long)PROBE_MILLISECONDS);
}

static bool was_probed(struct probed *probed, struct endpoint to)
{
    int64_t now = clock_microseconds(CLOCK_BOOTTIME);
    if (now > probed->until || probed->hosts.count > PROBES_KEPT) {
        arena_free(&probed->arena);
        probed->hosts.count = 0;
        probed->until = now + PROBES_KEPT_MICROSECONDS;
    }
    return endpoints_match((struct endpoints){probed->hosts.items, probed->hosts.count}, to);
}

static void note_probed(struct probed *probed, struct endpoint to)
{
    if (!was_probed(probed, to))
        vec_push(&probed->hosts, (struct endpoint){arena_string(&probed->arena, to.host), to.port});
}

static bool choose_way(struct dial *dial)
{
    struct arena *arena = dial->destination.arena;
    const struct network_settings *network = &gateway_of(dial)->setup.network;
    struct endpoint to = dial->destination.to, route = reach_route(network, to);
    dial->proxy =
        dial->destination.is_granted ? "" : reach_proxy(network, dial->destination.scheme, to);
    if (route.host) {
        const char *rule = arena_printf(arena, "::%s", endpoint_text(route, 0, arena));
        if (!(dial->route = curl_slist_append(NULL, rule)) || !SET(CONNECT_TO, dial->route))
            return false;
    }
    if (*dial->proxy && !was_probed(&gateway_of(dial)->pools.probed, to) &&
        !open_probe(dial->probe = allocate(sizeof *dial->probe), dial->destination))
        return false;
    return SET(PROXY, dial->proxy) && SET(SUPPRESS_CONNECT_HEADERS, 1L);
}

bool dial_prepare(struct dial *dial, struct destination destination, enum pool_kind kind)
{
    return open_handle(dial, destination, kind) && choose_way(dial) &&
           SET(OPENSOCKETFUNCTION, open_socket) && SET(CLOSESOCKETFUNCTION, pools_close_socket) &&
           SET(CLOSESOCKETDATA, dial->pool->all) && SET(CONNECTTIMEOUT, (long)CONNECT_SECONDS) &&
           SET(TCP_KEEPALIVE, 1L) && SET(SSL_CTX_FUNCTION, prepare_tls) &&
           SET(SSL_CTX_DATA, dial) && SET(CAINFO, NULL) && SET(CAPATH, NULL) &&
           SET(PROXY_CAINFO, NULL) && SET(PROXY_CAPATH, NULL) && SET(CA_CACHE_TIMEOUT, 0L);
}

void dial_prepare_raw(struct dial *dial, struct destination destination)
{
    if (!dial_prepare(dial, destination, POOL_RAW) || !SET(CONNECT_ONLY, 1L) ||
        !SET(HTTPPROXYTUNNEL, 1L) || !SET(SSL_ENABLE_ALPN, 0L) || !SET(BUFFERSIZE, 1024L))
        finish(&dial->member, CURLE_FAILED_INIT);
}

void dial_open_stream(struct dial *dial, struct stream *stream)
{
    const struct destination *destination = &dial->destination;
    curl_socket_t socket = CURL_SOCKET_BAD;
    curl_easy_getinfo(dial->easy, CURLINFO_ACTIVESOCKET, &socket);
    stream_open(stream, destination->gateway->base, fcntl(socket, F_DUPFD_CLOEXEC, 0),
                destination->wake, destination->context);
    if (dial->handshakes)
        stream->curl = dial->easy; /* only it can speak its TLS */
}

void dial_shed_buffers(const struct dial *dial)
{
    const struct curl_tlssessioninfo *tls;
    if (dial->handshakes && curl_easy_getinfo(dial->easy, CURLINFO_TLS_SSL_PTR, &tls) == CURLE_OK &&
        tls->internals)
        SSL_free_buffers(tls->internals); /* which keeps any that holds something */
}

static void end_probe(struct dial *dial)
{
    if (dial->probe)
        dial_free(dial->probe);
    free(take_pointer(&dial->probe));
}

void dial_advance(struct dial *dial)
{
    if (dial->probe && !dial->finished) {
        dial_advance(dial->probe);
        if (!dial->probe->finished)
            return;
        if ((dial->refusal = dial->probe->refusal))
            finish(&dial->member, CURLE_COULDNT_CONNECT);
        else
            note_probed(&gateway_of(dial)->pools.probed, dial->destination.to);
        end_probe(dial);
    }
    if (dial->started || dial->finished)
        return;
    dial->started = curl_multi_add_handle(dial->pool->multi, dial->easy) == CURLM_OK;
    if (!dial->started)
        finish(&dial->member, CURLE_FAILED_INIT);
}

static const char *advice_for(const struct dial *dial)
{
    long verification = X509_V_OK, proxy_status = 0;
    curl_easy_getinfo(dial->easy, CURLINFO_SSL_VERIFYRESULT, &verification);
    curl_easy_getinfo(dial->easy, CURLINFO_HTTP_CONNECTCODE, &proxy_status);
    if (proxy_status == 407)
        return ". The operator can put a user name and password in the proxy's URL";
    if (dial->result == CURLE_COULDNT_RESOLVE_HOST && starts_with(dial->proxy, "socks5:"))
        return ". With socks5h in place of socks5, the proxy looks the name up";
    if (verification == X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY ||
        verification == X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT ||
        verification == X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN)
        return ". If a private authority signed it, the operator can add that to network.ca in "
               "weir.json";
    return "";
}

void dial_explain(const struct dial *dial, struct exchange *exchange)
{
    if (dial->refusal && !dial->dialled) {
        exchange_fail(exchange, 403, dial->refusal);
        return;
    }
    const char *cause = *dial->problem ? dial->problem : curl_easy_strerror(dial->result);
    /* libcurl would quote the proxy's URL, with its password, or as much as it has room for. */
    if (*dial->proxy &&
        memmem(cause, strlen(cause), dial->proxy, strnlen(dial->proxy, CURL_ERROR_SIZE / 4)))
        cause = "the proxy's URL is not valid";
    exchange_fail(exchange, dial->result == CURLE_OPERATION_TIMEDOUT ? 504 : 502,
                  arena_printf(&exchange->arena, "%s%s%s",
                               *dial->proxy ? "through the proxy: " : "", cause, advice_for(dial)));
}

void dial_free(struct dial *dial)
{
    end_probe(dial);
    if (dial->started)
        curl_multi_remove_handle(dial->pool->multi, dial->easy);
    if (dial->started && !is_raw(dial))
        pools_retire(dial->pool->all, dial->easy);
    else
        curl_easy_cleanup(dial->easy);
    curl_slist_free_all(dial->route);
}
