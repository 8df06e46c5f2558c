#include "broker/api/snapshots.h"

#include "broker/api/api.h"
#include "broker/api/params.h"
#include "broker/review/fork.h"
#include "broker/review/rewind.h"
#include "broker/review/store.h"
#include "common/file.h"

static bool open_own(struct review *review, struct rpc *rpc, struct error *err)
{
    const struct session_options *options = ((struct api *)rpc->context)->options;
    if (!options->tenancy)
        return fail(err, "this session works on the real files; start one with --review");
    return review_lock(review, options->workspace->state_root, options->tenancy->review.name,
                       FAIL_IF_LOCKED, &rpc->arena, err);
}

static void conclude(struct rpc *rpc, json_t *result, const struct error *err)
{
    if (result)
        rpc_reply(rpc, result);
    else
        rpc_fail(rpc, RPC_FAILED, err->message, NULL);
}

static bool start_snapshot(struct rpc *rpc, struct error *err)
{
    const char *label = NULL;
    if (!params_read(rpc, PARAMS({"label", OPTIONAL, .string = &label}), err))
        return false;
    CLEANUP(review_close) struct review review = {0};
    conclude(rpc, open_own(&review, rpc, err) ? snapshot_take(&review, label, err) : NULL, err);
    return true;
}

static bool start_snapshots(struct rpc *rpc, struct error *err)
{
    if (!params_read(rpc, NO_PARAMS, err))
        return false;
    CLEANUP(review_close) struct review review = {0};
    bool opened = open_own(&review, rpc, err);
    conclude(rpc, opened ? json_pack("{s:o}", "snapshots", snapshot_list(&review)) : NULL, err);
    return true;
}

/* A guest believes for a second what it has learnt of a file. Nothing is decided until it has
 * stopped, or tests could pass on the old files in the name of the new tree. */
static void outwait_guest(const struct api *api)
{
    struct timespec left = {1, 100000000};
    while (string_equal(api->decider->facts.isolation, "vm") && nanosleep(&left, &left) < 0)
        continue;
}

/* They carry the old tree, which a gate may be open for. */
static void refuse_held_actions(struct decider *decider)
{
    VEC_EACH (held, &decider->holds.waiting)
        (*held)->fault = "the files were restored while it waited; try it again";
}

static json_t *restore(struct rpc *rpc, const char *label, struct error *err)
{
    struct api *api = rpc->context;
    CLEANUP(review_close) struct review review = {0};
    struct snapshot snapshot;
    if (!open_own(&review, rpc, err) || !snapshot_find(&snapshot, &review, label, &rpc->arena, err))
        return NULL;
    decider_flush(api->decider);
    refuse_held_actions(api->decider);
    bool restored = rewind_to(api->options->tenancy, &review, &snapshot, err);
    outwait_guest(api);
    return restored ? snapshot_describe_restore(&review, &snapshot, api->options->workspace) : NULL;
}

static bool start_restore(struct rpc *rpc, struct error *err)
{
    const char *label = NULL;
    if (!params_read(rpc, PARAMS({"label", OPTIONAL, .string = &label}), err))
        return false;
    conclude(rpc, restore(rpc, label, err), err);
    return true;
}

/* The `detail` of a call that waits for the new session. */
struct forking {
    struct fork fork;
    struct event *started;
};

/* The fork has been made, so a call that is cancelled says that too. */
static void finish_fork(struct rpc *rpc)
{
    struct forking *forking = rpc->detail;
    struct error err;
    unwatch(&forking->started);
    json_t *info = fork_finish(&forking->fork, &err);
    fork_free(&forking->fork);
    conclude(rpc, info, &err);
}

static void on_started(int fd, short what, void *rpc)
{
    (void)fd, (void)what;
    finish_fork(rpc);
}

static bool begin_fork(struct rpc *rpc, struct fork *fork, struct error *err)
{
    struct api *api = rpc->context;
    CLEANUP(review_close) struct review review = {0};
    fork->state_root = api->options->workspace->state_root;
    return open_own(&review, rpc, err) &&
           fork_begin(fork, &review, &api->options->tenancy->overlay, err);
}

static bool start_fork(struct rpc *rpc, struct error *err)
{
    struct api *api = rpc->context;
    struct forking *forking = rpc->detail = arena_new(&rpc->arena, struct forking, 1);
    struct fork *fork = &forking->fork;
    if (!params_read(rpc,
                     PARAMS({"name", OPTIONAL, .string = &fork->name},
                            {"label", OPTIONAL, .string = &fork->label}),
                     err))
        return false;
    if (!begin_fork(rpc, fork, err)) {
        fork_free(fork);
        conclude(rpc, NULL, err);
        return true;
    }
    if ((forking->started = watch_process(api->loop->base, fork->starter, on_started, rpc, err)))
        rpc->on_cancel = finish_fork;
    else
        finish_fork(rpc);
    return true;
}

const struct rpc_method snapshot_methods[] = {
    {"files.snapshot", start_snapshot},
    {"files.snapshots", start_snapshots},
    {"files.restore", start_restore},
    {"files.fork", start_fork},
    {0},
};
