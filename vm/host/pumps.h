/* Weir's standard streams are shared with other programs, so they cannot be made non-blocking. A
 * thread copies between each and a pipe that can. */
#pragma once

#include "vm/link/launch.h"
#include "vm/link/mux.h"

/* Adds the streams that the launch has. Returns a descriptor that is readable when pumps_collect is
 * due. */
int pumps_start(const struct launch *launch, struct mux *mux, struct error *err);
/* Closes that descriptor once the pumps are done with all output. If some could not be written,
 * which the command cannot be told, it first sets `*failure` to the errno. */
void pumps_collect(int *drained, int *failure);

/* Fails after a fault in reading it, which the command cannot be told either. */
bool pumps_check_input(struct error *err) MUST_CHECK;
/* A file that is the standard input is read ahead without moving its offset. This moves that past
 * what the sandbox has used, for the next reader. */
void pumps_consume_input(const struct launch *launch, int64_t bytes);
