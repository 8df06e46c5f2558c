/* The host's end of the link, in a process that has no privileges, files or network. To the broker
 * it is a shim. It notices a guest that has hung. */
#pragma once

#include "vm/host/jail.h"
#include "vm/link/launch.h"

/* Forks it, with the caller's standard streams. It launches the guest when it has read a byte from
 * the returned socket. It writes the session's last message there once all output is out.
 * `reads` is its end of a read_link, or -1. */
int relay_start(const struct jail *jail, struct launch *launch, int link, int broker, int reads,
                struct error *err);
