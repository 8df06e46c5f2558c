/* TLS toward the sandbox. The gateway has one key, and the broker certifies it for each host. */
#pragma once

#include <openssl/ssl.h>

#include "common/messages/protocol.h"

struct tls_server {
    SSL_CTX *context; /* made for the first connection that needs it */
    EVP_PKEY *key;
    struct buffer public_key;
    VEC(struct leaf) leaves;
    size_t oldest;
};

enum tls_start {
    TLS_STARTED,
    TLS_WAITING, /* for the certificate: try again once it has come */
    TLS_FAILED,
};

/* Makes the context and the key, unless that is done. */
bool tls_server_prepare(struct tls_server *server);
enum tls_start tls_server_start(struct tls_server *server, struct channel *broker, const char *host,
                                SSL **tls);
/* Takes the rest of MESSAGE_CERTIFICATE. */
void tls_server_certify(struct tls_server *server, const char *host, struct span certificate);

bool tls_chose_http2(const SSL *tls);
/* Its connections keep no idle buffers, and no ephemeral keys once their handshakes are done. On a
 * NIST curve, those keys are a quarter of an idle connection's memory. */
void tls_be_frugal(SSL_CTX *context);
