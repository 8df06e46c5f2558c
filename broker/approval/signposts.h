/* Links in the user's state to each history that has held a request, so that `weir approve` finds
 * them from any folder. */
#pragma once

#include "common/arena.h"

/* If this fails, the history can still be named. */
void signpost_put_up(const char *state_root, const char *history);
/* The resolved paths of those histories. Takes down the links that lead nowhere. */
struct string_list signposts_follow(const char *state_root, struct arena *arena);
