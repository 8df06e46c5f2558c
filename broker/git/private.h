/* Settings that were made in the sandbox and are not safe to give the host. They are kept in the
 * workspace's state, and added to later sessions' copies for as long as the host leaves them unset.
 */
#pragma once

#include "broker/git/config.h"
#include "broker/git/record.h"
#include "broker/view/view.h"

/* What a session's copy of `known` starts as. */
struct span git_private_copy_text(const struct git_record *record, const struct view *view,
                                  const struct git_known_config *known);

bool git_private_keep(const struct git_record *record, const struct git_known_config *known,
                      const struct git_config *settings, struct error *err) MUST_CHECK;
