/* A Java key store (JKS) of trusted certificates, with the usual password "changeit". */
#pragma once

#include "common/buffer.h"

/* All zeroes is empty. */
struct key_store {
    struct buffer entries;
    uint32_t count;
};

/* Leaves out a certificate that is malformed or has an unusual kind of key, since one that Java
 * cannot read makes it give up the whole store. */
void key_store_add(struct key_store *store, struct span der);
/* Appends the file to `out`, and frees the store. */
void key_store_finish(struct key_store *store, struct buffer *out);
