/* Puts an image's or the host's files around the mounts that a view already has. */
#pragma once

#include "broker/view/view.h"

/* Shows the image's entry at `path`, or for "/" all of its entries. Nothing can be created in the
 * image, so a folder in which the view has something of its own is put together entry by entry.
 * Call it between two calls of view_finish_mounts. */
bool graft_image(struct view *view, const char *path, struct error *err) MUST_CHECK;

/* The same for the host's SYSTEM_SETTINGS, if the view adds to those. Call it after all guards. */
bool graft_settings(struct view *view, struct error *err) MUST_CHECK;
