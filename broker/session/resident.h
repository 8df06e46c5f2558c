/* The ways to run a session under a name, with a socket for its API. Each fails with EEXIST if the
 * name is taken, and makes one up if `name` is NULL. A session without `argv` is resident: it runs
 * until it is stopped. */
#pragma once

#include "broker/session/registry.h"
#include "broker/session/session.h"

/* As session_run. */
bool session_run_named(const struct session_options *options, const char *name, int *exit_status,
                       struct error *err) MUST_CHECK;

/* Runs a resident session in this process, until stdin ends. Once it is ready, it prints its name,
 * or else its `session.info` as a line. */
bool session_run_attached(const struct session_options *options, const char *name, bool as_json,
                          struct error *err) MUST_CHECK;

/* Forks a resident session that keeps none of this process's descriptors, and is not its child.
 * Returns its `session.info` once it is ready. What it reported until then goes to stderr. The
 * caller must have no other thread. */
json_t *session_detach(const struct session_options *options, const char *name, struct error *err);

/* What `weir session start` prints. */
bool session_print(int fd, json_t *info, bool as_json, struct error *err) MUST_CHECK;
