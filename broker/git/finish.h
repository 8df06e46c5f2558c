/* The two steps that end a session, in this order. Both report what they did and could not do. */
#pragma once

#include "broker/git/record.h"

/* Takes out what the agent could have planted where there was no guard, or past one. */
void git_disarm(const struct git_record *record);

/* Merges the harmless changes in the sandbox's copies into the host's configuration files. */
void git_carry_back(const struct git_record *record);
