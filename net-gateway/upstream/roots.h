/* The certificates that an upstream's may descend from. */
#pragma once

#include <openssl/x509.h>

#include "common/span.h"

/* NULL on failure. */
X509_STORE *roots_new(struct span pem);
