/* Which addresses an allowed host may lead to, and by which way. Pure. */
#pragma once

#include "net-gateway/http/message.h"

/* The fixed address that a route gives the endpoint. Its host is NULL if there is none. */
struct endpoint reach_route(const struct network_settings *network, struct endpoint to);
/* The proxy's URL, or "" to dial directly. `scheme` is "" for a tunnel. */
const char *reach_proxy(const struct network_settings *network, const char *scheme,
                        struct endpoint to);
/* What follows "Basic" in the Proxy-Authorization that such a proxy is sent, or NULL for none. */
const char *reach_proxy_login(const char *proxy, struct arena *arena);

/* These fail with fail_http. The first is what can be said before any lookup. */
bool reach_check_host(const struct network_settings *network, struct endpoint to,
                      struct error *err) MUST_CHECK;
bool reach_check_address(const struct network_settings *network, struct endpoint to,
                         struct address address, struct error *err) MUST_CHECK;
