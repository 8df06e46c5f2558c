/* Carries an allowed HTTP request to its host with libcurl, and the response back. */
#pragma once

#include "net-gateway/exchange.h"

struct carrier *transfer_new(struct exchange *exchange);
