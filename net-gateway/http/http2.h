/* Serves HTTP/2 to the sandbox, with nghttp2: one exchange for each stream. */
#pragma once

#include "net-gateway/connection.h"

void http2_start(struct connection *connection);
