/* Answers the sandbox's calls of connect and socketpair. */
#pragma once

#include "shell-shim/network/capture.h"
#include "shell-shim/plan.h"

/* The shim makes each connection itself, to its own copy of the address, so that the caller cannot
 * swap the address or the socket after the check. One that would leave the sandbox is captured. */
void sockets_connect(const struct plan *plan, struct capture *capture, const struct call *call);

/* Answers a request for a pair of datagram sockets with a pair of packet sockets, which behave
 * alike but can send only to each other. */
void sockets_make_pair(const struct call *call);
