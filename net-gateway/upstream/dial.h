/* A libcurl handle that can reach one host and nothing else: by its route, through the proxy, or at
 * an address that has been checked, with the certificate verified. */
#pragma once

#include "net-gateway/exchange.h"

struct destination {
    struct gateway *gateway;
    const char *scheme; /* "" for a tunnel */
    struct endpoint to;
    bool is_granted; /* a configured URL names this very address, or localhost */
    struct arena *arena;
    void (*wake)(void *context); /* when the dial has finished */
    void *context;
};

struct destination destination_of(struct exchange *exchange);

/* What servers are verified against, or NULL if OpenSSL fails. The first call makes it. */
X509_STORE *dial_roots(struct gateway *gateway);

struct dial {
    struct pool_member member;
    struct destination destination;
    CURL *easy;
    struct pool *pool;
    struct curl_slist *route;
    const char *proxy;  /* or "" */
    struct dial *probe; /* looks the host up before the proxy is asked for it */
    bool insists_on_http2;
    int handshakes;
    bool started;
    bool finished;
    CURLcode result;
    const char *refusal; /* of an address, or NULL */
    bool dialled;        /* some address passed */
    char problem[CURL_ERROR_SIZE];
};

/* Sets an option of the `dial` that is in scope. */
#define SET(option, value) (curl_easy_setopt(dial->easy, CURLOPT_##option, value) == CURLE_OK)

/* For a request, whose options the caller then sets. Returns false if libcurl fails. */
bool dial_prepare(struct dial *dial, struct destination destination, enum pool_kind kind);
/* For a connection and no more. A failure shows as its result. */
void dial_prepare_raw(struct dial *dial, struct destination destination);
/* Starts it when it may, so call it at each wake. */
void dial_advance(struct dial *dial);
/* Once a raw one has connected. The stream must be closed before the dial is freed. */
void dial_open_stream(struct dial *dial, struct stream *stream);
/* Once a response has begun. Reading a session ticket leaves OpenSSL with a buffer for writing,
 * which it would keep until the next request. */
void dial_shed_buffers(const struct dial *dial);
/* Fails an exchange with the reason for a bad `result`. */
void dial_explain(const struct dial *dial, struct exchange *exchange);
/* Also for one of all zeroes. */
void dial_free(struct dial *dial);
