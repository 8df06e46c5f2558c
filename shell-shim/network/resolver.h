/* The sandbox's name server, on UDP port 53 of 127.0.0.1. */
#pragma once

#include <limits.h>

#include "shell-shim/network/address_book.h"

struct resolver {
    int socket;
    struct address_book book;
    bool used;
    char own_name[HOST_NAME_MAX + 1]; /* once it is used */
};

/* Brings up the loopback too. Needs CAP_NET_ADMIN and CAP_NET_BIND_SERVICE. */
bool resolver_open(struct resolver *resolver, struct error *err) MUST_CHECK;
/* When its socket is readable. */
void resolver_serve(struct resolver *resolver);
