/* What makes programs in the sandbox use its own name server and trust the gateway. */
#pragma once

/* The file of the certificate authorities that this machine trusts, or NULL if it has none. */
const char *host_root_bundle(void);
