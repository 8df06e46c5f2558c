/* A plan as bytes, for a shim that was forked before it was made, and for a microVM's guest. */
#pragma once

#include "common/messages/protocol.h"
#include "shell-shim/plan.h"

/* Leaves out what means nothing on another machine: descriptors, `user` and `built_in`. */
void plan_put(struct buffer *out, const struct plan *plan);
/* The strings stay in the payload. A failure is left in the reader. */
void plan_read(struct reader *payload, struct plan *plan, struct arena *arena);

/* Sends all of it but `user`, to a fork of the caller. */
bool plan_send(struct channel *channel, const struct plan *plan, struct error *err) MUST_CHECK;
/* Waits for that. The result lies in `arena`, but for its vectors. */
bool plan_receive(struct channel *channel, struct plan *plan, struct arena *arena,
                  struct error *err) MUST_CHECK;
