/* The set-group-id bit, which root may give to folders alone. */
#pragma once

#include "shell-shim/process/notify.h"

/* Answers a chmod, fchmod or fchmodat of root's that asks for the set-group-id bit. The shim makes
 * the change itself, and only on a folder, where the bit gives no privilege. */
void modes_set_group_id(const struct call *call);

/* The same for any call of a microVM's file server. It names a file by a descriptor, or by that
 * descriptor's entry in /proc/self/fd. */
void modes_serve_file_server(const struct call *call);
