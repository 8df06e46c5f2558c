/* Disarms what a Markdown or HTML viewer would fetch without a click, since it would do so from
 * outside the sandbox. Pure, and linear in its input. */
#pragma once

#include "common/address.h"
#include "common/buffer.h"

/* `text` is arbitrary bytes. Returns false, and appends nothing, if it needs no change, as is so of
 * whatever this has appended. */
bool sanitize(struct span text, struct endpoints allowed, struct buffer *out);

/* For a URL on its own: whether loading it reaches nothing, or only an allowed host. */
bool sanitize_allows(struct span url, struct endpoints allowed);
