/* Keeps the credentials in a repository's configuration out of the sandbox's copy. A clone from a
 * URL with a token leaves one there, and so does a CI system's checkout. */
#pragma once

#include "broker/git/config.h"
#include "broker/view/view.h"

/* `text` without them: a URL loses its login, and any other such setting is left out. Returns
 * `text` itself if it has none. Adds the settings' keys to `names`, which may be NULL. */
struct span git_without_logins(struct arena *arena, struct span text, struct buffer *names);
/* The same for the text of `file`, telling the user what is left out, unless an earlier session of
 * the workspace has said just that. */
struct span git_withhold_logins(struct arena *arena, const struct view *view, const char *file,
                                struct span text);
