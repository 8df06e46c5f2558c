/* The session's certificate authority. Its key never leaves this process's memory. */
#pragma once

#include "common/buffer.h"

struct authority *authority_new(const char *session_id, struct error *err);
void authority_free(struct authority *authority); /* takes NULL */

/* Its own certificate, in DER. */
struct span authority_certificate(const struct authority *authority);

/* Appends a server's certificate, in DER. `host` must be normalised, and `public_key` the
 * SubjectPublicKeyInfo of a point on P-256. */
bool authority_issue(struct authority *authority, const char *host, struct span public_key,
                     struct buffer *out, struct error *err) MUST_CHECK;
