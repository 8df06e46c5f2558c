/* A note of the files that a session was started from, by which a hook tells in a few system calls
 * that the session still speaks for them. */
#pragma once

#include "common/buffer.h"

enum stamp_kind {
    STAMP_CONTENTS,
    STAMP_IDENTITY, /* only whether it is still the same file */
    STAMP_KINDS,
};

/* The file need not exist. */
void stamp_add(struct buffer *stamp, const char *path, enum stamp_kind kind);
/* False also for one that is empty or malformed. */
bool stamp_holds(struct span stamp);
/* File times move in steps. Once this returns, any change will show in what was stamped before. */
void stamp_settle(void);
