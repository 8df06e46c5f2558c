/* The keys of "network" in weir.json. */
#pragma once

#include "broker/config/keys/keys.h"

extern const struct key network_keys[];

/* Reads `text` as a host, or "*." and a name, that the sandbox could reach through the gateway. */
bool read_destination(const struct parser *parser, const struct node *node, const char *text,
                      struct endpoint *pattern);
/* A list of those. */
bool read_destinations(const struct parser *parser, const struct node *node,
                       struct endpoints *patterns);

/* Once all is read: a setting for a port of localhost needs the route that takes it outside. */
bool check_local_ports(const struct parser *parser) MUST_CHECK;
