/* Overlayfs, mounted without privilege, refuses with EXDEV to rename a folder of its lower layer.
 * It does rename a new folder that has been given all the old one's entries. */
#pragma once

#include <stdbool.h>

/* How the new folder's name starts, until it has the old one's. */
#define LIFT_PREFIX ".weir-"

/* Replaces the folder with such a one. If that fails, all is put back. Each entry has a name at
 * every moment, so an interruption loses nothing. For the clerk's thread. */
bool lift_folder(int parent, const char *name);
/* The same, but first it finds out whether that is needed, without moving the folder. */
bool lift_folder_if_stuck(int parent, const char *name);
