/* The root certificates that the gateway trusts upstream, and that the sandbox is given. */
#pragma once

#include "common/buffer.h"
#include "common/messages/protocol.h"

/* Appends, as PEM: the host's bundle, SSL_CERT_FILE, and `extra`. Says on stderr what it has to
 * leave out. */
void trust_add_roots(struct buffer *out, struct span extra);

/* Fills each enum trust_file. `authority` is in DER, and may be empty; the others are in PEM. */
void trust_make_files(struct buffer files[TRUST_FILE_COUNT], struct span authority,
                      struct span extra, struct span roots);
