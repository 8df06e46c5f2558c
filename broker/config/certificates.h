/* Certificates in PEM, and the files of "network.ca". */
#pragma once

#include "common/buffer.h"

#define CERTIFICATE_BEGIN "-----BEGIN CERTIFICATE-----"
#define CERTIFICATE_END "-----END CERTIFICATE-----"

void certificate_add_pem(struct buffer *pem, struct span der);

/* Appends the file's certificates as plain PEM. It holds one in DER, or any number in PEM with any
 * text around them. Fails if it has none, a damaged one or a private key. Errors quote nothing. */
bool certificates_add(struct buffer *pem, struct span file, struct error *err) MUST_CHECK;
