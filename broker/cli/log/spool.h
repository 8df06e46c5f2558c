/* Output for a reader that holds a history's snapshot, and so must not wait for a pipe: the
 * write-ahead log would grow until it let go. What stdout does not take promptly goes to a private
 * temporary file, and is sent at the end. All zeroes is empty. */
#pragma once

#include <stdio.h>

#include "common/buffer.h"

struct spool {
    struct buffer pending;
    FILE *overflow;
};

bool spool_add(struct spool *spool, struct span bytes, struct error *err) MUST_CHECK;
/* Sends the rest, however long that takes. */
bool spool_finish(struct spool *spool, struct error *err) MUST_CHECK;
void spool_free(struct spool *spool);
#define cleanup_spool CLEANUP(spool_free)

/* Raises SIGPIPE if nothing reads stdout any more, as a write would. */
void end_if_unread(void);
