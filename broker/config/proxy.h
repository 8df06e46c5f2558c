/* The proxies that lie between the gateway and upstreams. */
#pragma once

#include "common/messages/network.h"

/* The URL with its scheme spelt out, or "" for "". An error never repeats `text`, which may hold a
 * password. */
const char *proxy_url(const char *text, struct arena *arena, struct error *err);
/* An item of `no_proxy` in its plain form, or NULL if it is none. */
const char *proxy_exception(const char *text, struct arena *arena);

/* Sets both proxies to `configured`, or if that is NULL, follows Weir's own environment. Returns
 * what is wrong with a variable, or "". Its proxy is then one that fails every request, so that
 * none goes round it. */
const char *proxies_choose(struct network_settings *network, const char *configured,
                           struct arena *arena);
