/* Scrubs the messages that a WebSocket server sends (RFC 6455), even across fragments. Pure. */
#pragma once

#include "net-gateway/secrets/scrub.h"

/* Borrows `scrubber`. */
struct frame_scrubber *frame_scrubber_new(struct scrubber *scrubber);
void frame_scrubber_free(struct frame_scrubber *frames); /* takes NULL too */

/* Takes all of `input`, and appends frames to `out`. It holds at most 1 MB: a larger frame becomes
 * fragments. Fails on a frame that is masked or uses an extension. */
bool frames_scrub(struct frame_scrubber *frames, struct span input, struct buffer *out,
                  struct error *err) MUST_CHECK;
