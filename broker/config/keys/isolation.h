/* The keys and flags that choose the isolation. */
#pragma once

#include "broker/config/keys/keys.h"

node_reader read_isolation;
extern const struct key vm_keys[];

/* Lets the flags override what the file has set. */
bool isolation_apply_flags(struct isolation_settings *settings, const struct config_flags *flags,
                           struct error *err) MUST_CHECK;
