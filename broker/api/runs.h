/* `command.*` and `file.*`, which the shim carries out (common/messages/runs.h). */
#pragma once

#include "broker/api/rpc.h"
#include "common/messages/ceilings.h"
#include "common/messages/runs.h"

struct api;

struct run_calls {
    LIST_HEAD(, run_call) commands;
    size_t command_count;
    VEC(struct file_wait) files;
    int64_t last_id;
};

extern const struct rpc_method command_methods[], command_control_methods[], file_methods[];

void run_calls_start(struct api *api);
/* Each answers the calls that the sandbox no longer will. */
void run_calls_stop(struct api *api);
void file_calls_stop(struct api *api);

/* Adds `message` to the stderr of the run `id`, or of every run if that is 0, once for each limit.
 */
void run_calls_tell_hit(struct api *api, int64_t id, enum ceiling ceiling, const char *message);

/* These return false if the message is malformed. */
bool run_calls_on_shim(struct api *api, struct message *message);
bool file_calls_on_done(struct api *api, struct reader *payload);

/* What both share. The first fails the call, and returns false, if there is no sandbox. */
bool run_calls_have_sandbox(struct rpc *rpc) MUST_CHECK;
/* `path` as the sandbox will walk it: a ".." stays, since it may follow a link. */
const char *run_calls_place(struct rpc *rpc, const char *path, struct error *err);
/* Fails the call with "cannot DOING PATH: ...". `code` is the sandbox's word for an errno. */
void run_calls_fail(struct rpc *rpc, const char *doing, const char *path, int code);
