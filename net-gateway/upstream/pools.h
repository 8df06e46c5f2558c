/* Runs libcurl's transfers on the gateway's event loop, and keeps its connections for reuse. */
#pragma once

#include <curl/curl.h>
#include <event2/event.h>
#include <openssl/x509.h>

#include "common/address.h"

/* libcurl would give a request in HTTP/2 any idle connection, and 8.14 would give a plain request
 * one with TLS, so they are kept apart. */
enum pool_kind {
    POOL_PLAIN,
    POOL_HTTP1,
    POOL_HTTP2,
    POOL_RAW,
    POOL_COUNT,
};

struct pool {
    struct pools *all;
    CURLM *multi;
    struct event *timer;
    bool due; /* it has work that waits for no socket */
};

/* Hosts that were lately found fit to ask the proxy for. They are forgotten all at once. */
struct probed {
    struct arena arena;
    VEC(struct endpoint) hosts;
    int64_t until;
};

struct pools {
    struct event_base *base;
    VEC(struct socket_watch *) watches; /* by descriptor, or NULL */
    struct pool each[POOL_COUNT];
    CURLSH *shared;    /* looked-up names and TLS sessions */
    X509_STORE *roots; /* made for the first TLS connection */
    struct probed probed;
    CURL *spent;       /* or NULL */
    bool more_waiting; /* a transfer sets it on signs that its socket has more to read */
};

/* Every transfer's CURLOPT_PRIVATE points to one of these. */
struct pool_member {
    void (*finish)(struct pool_member *member, CURLcode result);
};

bool pools_open(struct pools *pools, struct event_base *base, struct error *err) MUST_CHECK;

/* Keeps a socket in the event loop between its transfers, which saves two system calls on each. It
 * must then be closed by pools_close_socket, which suits CURLOPT_CLOSESOCKETFUNCTION. */
void pools_keep_watching(struct pools *pools, int socket);
int pools_close_socket(void *pools, curl_socket_t socket);

/* Frees a handle that is in no pool, once the response that it brought has gone to the client. */
void pools_retire(struct pools *pools, CURL *easy);

bool pools_are_due(const struct pools *pools);
void pools_run_due(struct pools *pools);
