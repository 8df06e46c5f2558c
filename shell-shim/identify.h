/* Which program a new image is: the file that runs, and the name under which it is installed. */
#pragma once

#include "common/protocol.h"
#include "shell-shim/image.h"
#include "shell-shim/plan.h"

/* Fills the request's path, installed_as, called_as, cwd, argv and argc. Sets `*is_script` if the
 * file is a script, whose path is then argv[0]. */
bool identify_image(const struct plan *plan, struct image *image, struct exec_request *request,
                    bool *is_script, struct arena *arena, struct error *err) MUST_CHECK;

/* The same fields as far as the caller of an exec that is going to be refused shows them. */
void identify_attempt(pid_t thread, uint64_t path_address, uint64_t argv_address,
                      struct exec_request *request, struct arena *arena);

/* The text of a link in /proc/PID, or NULL with errno. */
const char *proc_link(pid_t pid, const char *entry, struct arena *arena);
