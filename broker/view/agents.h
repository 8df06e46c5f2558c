/* What `agents` in weir.json changes in a layout. The steps are in the order of their use. */
#pragma once

#include "broker/config/config.h"
#include "broker/view/view.h"

/* Each one's installation, and the state that is kept for it. */
bool agents_grant(struct view *view, const struct config *config, struct error *err) MUST_CHECK;
/* Gives each its fixed settings, and guards the project's, which an agent on the host would obey.
 */
bool agents_guard(struct view *view, const struct config *config, struct error *err) MUST_CHECK;
/* As "NAME=value", in the view's arena. */
void agents_add_variables(const struct view *view, const struct config *config,
                          string_vec *variables);
