#include "net-gateway/tls.h"

#include <openssl/err.h>

#include "common/clock.h"

enum {
    LEAVES_KEPT = 1024,
    LEAF_REUSE_SECONDS = 24 * 60 * 60,
};

struct leaf {
    char *host;
    X509 *certificate;
    int64_t certified; /* when, in seconds; 0 while the broker has not answered */
};

static int choose_protocol(SSL *tls, const unsigned char **chosen, unsigned char *size,
                           const unsigned char *offered, unsigned offered_size, void *unused)
{
    (void)tls, (void)unused;
    static const unsigned char ours[] = "\2h2\10http/1.1";
    return SSL_select_next_proto((unsigned char **)chosen, size, ours, sizeof ours - 1, offered,
                                 offered_size) == OPENSSL_NPN_NEGOTIATED
               ? SSL_TLSEXT_ERR_OK
               : SSL_TLSEXT_ERR_NOACK;
}

bool tls_chose_http2(const SSL *tls)
{
    const unsigned char *name;
    unsigned size;
    SSL_get0_alpn_selected(tls, &name, &size);
    return span_is((struct span){(const char *)name, size}, "h2");
}

/* OpenSSL holds its own reference, so the key can only be emptied. */
static void empty_key(EVP_PKEY *key)
{
    ERR_set_mark();
    EVP_PKEY_set_type(key, EVP_PKEY_EC);
    ERR_pop_to_mark();
    EVP_PKEY_free(key);
}

static void on_progress(const SSL *tls, int where, int value)
{
    (void)value;
    EVP_PKEY *key;
    if (where != SSL_CB_HANDSHAKE_DONE)
        return;
    if (SSL_get_tmp_key((SSL *)tls, &key))
        empty_key(key);
    if (SSL_get_peer_tmp_key((SSL *)tls, &key))
        empty_key(key);
}

void tls_be_frugal(SSL_CTX *context)
{
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_info_callback(context, on_progress);
}

bool tls_server_prepare(struct tls_server *server)
{
    if (server->public_key.size)
        return true;
    SSL_CTX_free(server->context);
    EVP_PKEY_free(server->key);
    SSL_CTX *context = server->context = SSL_CTX_new(TLS_server_method());
    server->key = EVP_EC_gen("P-256");
    unsigned char *encoded = NULL;
    int size = context && server->key ? i2d_PUBKEY(server->key, &encoded) : 0;
    if (size <= 0)
        return false;
    buffer_add(&server->public_key, encoded, size);
    OPENSSL_free(encoded);

    /* These bytes never leave the machine, so the fastest cipher comes first. */
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_ciphersuites(
        context, "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256");
    SSL_CTX_set_cipher_list(context, "ECDHE+AES128+AESGCM:ECDHE+AESGCM:ECDHE+CHACHA20");
    SSL_CTX_set_options(context, SSL_OP_CIPHER_SERVER_PREFERENCE | SSL_OP_PRIORITIZE_CHACHA |
                                     SSL_OP_NO_RENEGOTIATION);
    tls_be_frugal(context);
    SSL_CTX_set_mode(context, SSL_MODE_NO_AUTO_CHAIN);
    SSL_CTX_set_read_ahead(context, 1);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(context, 1);
    SSL_CTX_set_alpn_select_cb(context, choose_protocol, NULL);
    return true;
}

static struct leaf *find_leaf(const struct tls_server *server, const char *host)
{
    VEC_EACH (leaf, &server->leaves) {
        if (string_equal(leaf->host, host))
            return leaf;
    }
    return NULL;
}

static struct leaf *place_for(struct tls_server *server, const char *host)
{
    struct leaf *leaf = find_leaf(server, host);
    if (!leaf && server->leaves.count == LEAVES_KEPT) {
        leaf = &server->leaves.items[server->oldest++ % LEAVES_KEPT];
    } else if (!leaf) {
        vec_push(&server->leaves, (struct leaf){0});
        leaf = &server->leaves.items[server->leaves.count - 1];
    }
    free(leaf->host);
    X509_free(leaf->certificate);
    *leaf = (struct leaf){copy_string(host)};
    return leaf;
}

static int64_t seconds_now(void)
{
    return 1 + clock_microseconds(CLOCK_BOOTTIME) / MICROSECONDS_PER_SECOND;
}

void tls_server_certify(struct tls_server *server, const char *host, struct span certificate)
{
    struct leaf *leaf = place_for(server, host);
    const unsigned char *bytes = (const unsigned char *)certificate.data;
    leaf->certificate = d2i_X509(NULL, &bytes, certificate.size);
    leaf->certified = seconds_now();
    ERR_clear_error();
}

/* A failure is kept only for the connections that were waiting. */
static bool is_stale(const struct leaf *leaf)
{
    return leaf->certified &&
           seconds_now() - leaf->certified > (leaf->certificate ? LEAF_REUSE_SECONDS : 1);
}

enum tls_start tls_server_start(struct tls_server *server, struct channel *broker, const char *host,
                                SSL **tls)
{
    if (!tls_server_prepare(server))
        return TLS_FAILED;
    const struct leaf *leaf = find_leaf(server, host);
    if (!leaf || is_stale(leaf)) {
        leaf = place_for(server, host);
        cleanup_buffer struct buffer payload = {0};
        buffer_put_string(&payload, host);
        buffer_put_bytes(&payload, buffer_span(&server->public_key));
        channel_queue(broker, MESSAGE_WANT_CERTIFICATE, &payload);
    }
    if (!leaf->certified)
        return TLS_WAITING;
    *tls = leaf->certificate ? SSL_new(server->context) : NULL;
    if (*tls && SSL_use_cert_and_key(*tls, leaf->certificate, server->key, NULL, 1)) {
        SSL_set_accept_state(*tls);
        return TLS_STARTED;
    }
    SSL_free(take_pointer(tls));
    ERR_clear_error();
    return TLS_FAILED;
}
