/* What makes programs in the sandbox use its own name server and trust the gateway. */
#pragma once

#include "broker/config/config.h"
#include "broker/view/view.h"

#define RESOLVER_SETTINGS_PATH "/etc/resolv.conf"

/* Covers the host's resolv.conf, hosts and bundle, and guards the files that the broker reads for
 * the gateway. Call it after all grants. */
bool view_add_network(struct view *view, const struct config *config, struct error *err) MUST_CHECK;

/* The file of the certificate authorities that this machine trusts, or NULL if it has none. */
const char *host_root_bundle(void);
