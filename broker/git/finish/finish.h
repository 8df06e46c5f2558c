/* The two steps that end a session, in this order. Both report what they did and could not do. */
#pragma once

#include "broker/git/record.h"
#include "broker/git/settings.h"

/* Room for a thousand new branches. It bounds the time that a merge takes. */
enum {
    GIT_CONFIG_MAX_GROWTH = 128 << 10
};

/* Takes out what the agent could have planted where there was no guard, or past one. */
void git_disarm(const struct git_record *record);

/* Merges the harmless changes in the sandbox's copies into the host's configuration files. */
void git_carry_back(const struct git_record *record);
/* The same merge, in memory and unreported. Returns the keys that it changed in `host`, for the
 * caller to free, and says whether a remote now points elsewhere. */
string_vec git_merge_settings(const struct git_change *change, struct git_config *host,
                              bool *repoints);
