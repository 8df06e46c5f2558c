/* Finds out what a new connection speaks, and hands it to that protocol or refuses it. */
#pragma once

#include "net-gateway/connection.h"

void greeting_start(struct connection *connection);
/* Wakes the connections that wait for that host's certificate. */
void greetings_wake(struct gateway *gateway, const char *host);
