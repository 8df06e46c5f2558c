/* Host names and IP addresses. Pure: nothing here opens a socket or looks a name up. */
#pragma once

#include <stdint.h>
#include <sys/socket.h>

#include "common/arena.h"

/* An IPv4 address is kept in its IPv6-mapped form. */
struct address {
    uint8_t bytes[16];
};

/* Takes every spelling that a resolver does: 127.1, 0x7f000001, ::ffff:7f00:1. No brackets. */
bool address_parse(const char *text, struct address *address);
/* False unless it is AF_INET or AF_INET6, and `size` is enough for that. */
bool address_of_socket(const struct sockaddr *socket_address, socklen_t size,
                       struct address *address, int *port);
/* The one canonical spelling: dotted for IPv4. */
const char *address_text(struct address address, struct arena *arena);

/* An IPv6 address that carries an IPv4 one (NAT64, 6to4, Teredo) has the worse of their classes. */
enum address_class {
    ADDRESS_PUBLIC,
    ADDRESS_PRIVATE,  /* or link-local, or anything else that is not global unicast */
    ADDRESS_LOOPBACK, /* or unspecified, which Linux takes for that */
    ADDRESS_METADATA, /* a cloud's service that hands out the machine's credentials */
};

enum address_class address_classify(struct address address);
/* What is certain of a normalised host before any lookup: the class of a literal address, of
 * localhost and the names below it, and of the clouds' metadata names. Else ADDRESS_PUBLIC. */
enum address_class host_classify(const char *host);

/* `range` is an address in its usual spelling, with an optional "/bits". False if it is neither. */
bool address_range_is_valid(const char *range);
bool address_in_range(struct address address, const char *range);

/* A host as rules see it: a name in lower case with no final dot, or address_text. NULL if it is
 * neither a name (ASCII labels of letters, digits, - and _; the last no number) nor an address. */
const char *host_normalise(struct span text, struct arena *arena);

/* In a pattern, `host` may be "*.example.com" for every name below that, and port 0 is any. */
struct endpoint {
    const char *host; /* normalised */
    int port;
};

/* A route from such an endpoint takes that port of the sandbox's loopback, at any of its addresses.
 */
static inline bool endpoint_is_local_port(struct endpoint endpoint)
{
    return endpoint.port && string_equal(endpoint.host, "localhost");
}

/* For one from a process that is not trusted: whether it has a port and a normalised host. */
bool endpoint_is_normal(struct endpoint endpoint);

/* "host", "host:port" or "[v6]:port". The port is 0 where there is none. */
bool endpoint_parse(struct span text, struct endpoint *endpoint, struct arena *arena);
bool endpoint_parse_pattern(struct span text, struct endpoint *pattern, struct arena *arena);
bool endpoint_matches(struct endpoint pattern, struct endpoint endpoint);

static inline int usual_port_of(const char *scheme)
{
    return string_equal(scheme, "https") ? 443 : 80;
}

/* The reverse of parsing. Leaves out a port of 0 or `usual_port`. */
const char *endpoint_text(struct endpoint endpoint, int usual_port, struct arena *arena);

struct endpoints {
    struct endpoint *items;
    size_t count;
};

bool endpoints_match(struct endpoints patterns, struct endpoint endpoint);
