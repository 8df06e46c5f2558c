/* Lets git work in the sandbox, while nothing done there makes the host's git run the agent's code.
 */
#pragma once

#include "broker/view/view.h"
#include "common/messages/network.h"

/* Call once the view has its writable grants. Finds the workspace's repository, grants its git
 * folder if that lies outside, and starts what can run beside the rest of the set-up. */
struct git_session *git_session_begin(struct view *view, struct error *err);

/* Call after all grants and the guards of `files.hide`. Adds the guards for hooks and
 * configuration, and the sandbox's global git settings. */
bool git_session_guard(struct git_session *git, struct view *view,
                       const struct network_settings *network, struct error *err) MUST_CHECK;

/* The resolved common git folder of the workspace's repository, or NULL if it has none. */
const char *git_session_common_dir(const struct git_session *git);

/* Call when nothing runs in the sandbox any more, or if it never started. Carries harmless settings
 * back to the host, disarms what could not be guarded, reports both kinds of loss, and frees. */
void git_session_end(struct git_session *git);
