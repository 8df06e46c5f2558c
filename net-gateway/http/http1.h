/* Serves HTTP/1.0 and 1.1 to the sandbox: one exchange at a time. */
#pragma once

#include "net-gateway/connection.h"

void http1_start(struct connection *connection);
