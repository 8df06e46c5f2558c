/* The sandbox's only network interface. It has no route to anything but itself. */
#pragma once

#include <netinet/in.h>

#include "common/address.h"

union inet_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* An IPv4 `address`, in the host's byte order, for a socket of either family. */
union inet_address inet_address_of(int family, uint32_t address, int port);
/* The reverse. False for an IPv6 address that is not a mapped one. */
bool address_as_ipv4(struct address address, uint32_t *ipv4);

/* Gives it its addresses and brings it up, through any IPv4 socket. */
bool loopback_raise(int control, struct error *err) MUST_CHECK;
/* Whether a connection to `address` stays in the sandbox. */
bool loopback_has(struct address address);
