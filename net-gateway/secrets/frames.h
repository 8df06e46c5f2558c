/* Scrubs the messages that a WebSocket server sends (RFC 6455), even across fragments. Pure. */
#pragma once

#include "net-gateway/secrets/scrub.h"

/* Borrows `scrubber`. */
struct frame_scrubber *frame_scrubber_new(struct scrubber *scrubber);
void frame_scrubber_free(struct frame_scrubber *frames); /* takes NULL too */

/* Takes all of `input`, and appends frames to `out`. A message in one frame stays in one, whatever
 * its size; fragments may be cut anew. It holds only a control frame, or what may start a secret.
 * Fails on a frame that is malformed, is masked or uses an extension, and must then be freed. */
bool frames_scrub(struct frame_scrubber *frames, struct span input, struct buffer *out,
                  struct error *err) MUST_CHECK;
