/* Scrubbing outside a session, for which no secret's command is run. */
#pragma once

#include "broker/config/config.h"

/* Overwrites the values of the env: and file: secrets, as they are now, with as many asterisks. */
void scrub_readable_secrets(const struct config *config, struct buffer *text);
