/* Decompresses a kernel or a module with the system's programs. */
#pragma once

#include "common/buffer.h"

/* Appends what lz4, zstd, xz or gzip data holds, by its first bytes. */
bool decompress(struct span bytes, struct buffer *out, struct error *err) MUST_CHECK;
