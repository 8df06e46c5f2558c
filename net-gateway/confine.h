/* The gateway parses what the agent and its servers send, so it gives up all that it can. */
#pragma once

#include "common/error.h"

/* Afterwards it can dial, look names up, and read the system's libraries and settings. It cannot
 * write a file, start a program, listen, use a Unix socket or touch another process. */
bool confine(struct error *err) MUST_CHECK;
