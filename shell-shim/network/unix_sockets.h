/* Keeps the host's Unix sockets out of reach: one in a folder that the sandbox sees accepts
 * connections even if that folder is read-only. */
#pragma once

#include <sys/stat.h>

#include "shell-shim/plan.h"

/* Whether the socket's file `fd` is granted, lies in a private folder, or was bound inside. */
bool unix_socket_is_allowed(const struct plan *plan, int fd, const struct stat *file);
