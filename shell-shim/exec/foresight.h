/* Tells the broker what an exec would be, without making it. Only the shim sees the files.
 *
 * MESSAGE_FORESEE is a ticket; the working directory; argv; and git's --git-dir and -C options, as
 * in MESSAGE_FIND_REPOSITORY. MESSAGE_FORESEEN is the ticket and an errno. If that is 0, the common
 * git folder and a struct exec_request follow. */
#pragma once

#include "common/messages/protocol.h"
#include "shell-shim/plan.h"

void foresight_answer(const struct plan *plan, struct reader *payload, struct channel *broker);
