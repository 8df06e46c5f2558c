/* The files of "network.ca". */
#pragma once

#include "common/buffer.h"

/* Appends the file's certificates as plain PEM. It holds one in DER, or any number in PEM with any
 * text around them. Fails if it has none, a damaged one or a private key. Errors quote nothing. */
bool certificates_add(struct buffer *pem, struct span file, struct error *err) MUST_CHECK;
