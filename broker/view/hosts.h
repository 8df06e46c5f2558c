/* The sandbox's /etc/hosts. A name that it resolves never reaches the shim's name server, and so
 * the gateway would see only an address. */
#pragma once

#include "common/messages/network.h"

/* Adds to `kept` the loopback lines of the host's file, less the names that have a route or a
 * tunnel. Returns whether any name was left out. */
bool hosts_filter(const char *original, const struct network_settings *network,
                  struct buffer *kept);
