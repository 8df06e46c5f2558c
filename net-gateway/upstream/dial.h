/* A libcurl handle that can reach an exchange's host and nothing else: by its route, through the
 * proxy, or at an address that has been checked, with the certificate verified. */
#pragma once

#include "net-gateway/exchange.h"

struct dial {
    struct pool_member member;
    struct exchange *exchange;
    CURL *easy;
    struct pool *pool;
    struct curl_slist *route;
    const char *proxy;  /* or "" */
    struct dial *probe; /* looks the host up before the proxy is asked for it */
    bool started;
    bool finished; /* the exchange's connection is woken then */
    CURLcode result;
    const char *refusal; /* of an address, or NULL */
    bool dialled;        /* some address passed */
    char problem[CURL_ERROR_SIZE];
};

/* Sets an option of the `dial` that is in scope. */
#define SET(option, value) (curl_easy_setopt(dial->easy, CURLOPT_##option, value) == CURLE_OK)

/* The caller then sets options of its own. Returns false if libcurl fails. */
bool dial_prepare(struct dial *dial, struct exchange *exchange, enum pool_kind kind);
/* Starts it when it may, so call it at each advance. */
void dial_advance(struct dial *dial);
/* Fails the exchange with the reason for a bad `result`. */
void dial_explain(struct dial *dial);
/* Also for one of all zeroes. */
void dial_free(struct dial *dial);
