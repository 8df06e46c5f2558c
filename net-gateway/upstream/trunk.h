/* Carries requests that only HTTP/2 can, on connections that libcurl dials and they share. libcurl
 * 7.88's own HTTP/2 loses the end of a response whose server has finished before the client, which
 * is an everyday event in gRPC. */
#pragma once

#include "net-gateway/exchange.h"

struct carrier *rider_new(struct exchange *exchange);
