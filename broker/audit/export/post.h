/* POSTs to one URL, over a connection that is kept open. libcurl is loaded only now, since linking
 * it would double the time of every short session. */
#pragma once

#include "common/buffer.h"

struct post_settings {
    const char *url;
    string_vec headers; /* "Name: value". They may change between requests */
    bool is_local;      /* on this machine, so that no proxy is asked */
    bool gzip;
    int64_t timeout_milliseconds;              /* of one request, or 0 for none */
    const char *ca, *client_cert, *client_key; /* PEM files, or NULL */
};

struct poster;

/* `settings` must outlast it. */
struct poster *poster_open(const struct post_settings *settings, struct error *err);
void poster_close(struct poster **address);
#define cleanup_poster CLEANUP(poster_close)

enum post_result {
    POST_ANSWERED,
    POST_BROKEN,     /* there was no connection, or it ended or timed out without a whole answer */
    POST_UNREADABLE, /* the answer is too large, or is wrongly compressed */
    POST_UNSUITED,   /* the URL or a certificate will not do */
};

/* It lasts until the next request. */
struct post_reply {
    long status;
    int64_t retry_after; /* seconds, or 0 */
    const char *type;    /* or "" */
    struct span body;
};

/* Sets `reply` if it is answered, and else `err`. */
enum post_result poster_send(struct poster *poster, struct span body, struct post_reply *reply,
                             struct error *err);
