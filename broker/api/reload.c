#include "broker/api/reload.h"

#include "broker/api/api.h"
#include "broker/api/params.h"
#include "broker/session/reload.h"

static json_t *describe_distrust(const struct reload *reload)
{
    if (!reload->difference.size && !reload->to_be_accepted.count)
        return NULL;
    json_t *hashes = json_array();
    VEC_EACH (hash, &reload->to_be_accepted)
        json_array_append_new(hashes, json_string(*hash));
    return json_pack("{s:o,s:o}", "difference", wire_from_text(buffer_string(&reload->difference)),
                     "accept", hashes);
}

/* The `detail` of a call that waits for the sessions of MCP servers. */
struct waiting {
    json_t *result;
    struct event *followed;
};

/* The change has been made, so a call that is cancelled says that too. */
static void reply(struct rpc *rpc)
{
    struct waiting *waiting = rpc->detail;
    unwatch(&waiting->followed);
    rpc_reply(rpc, waiting->result);
}

static void on_followed(int fd, short what, void *rpc)
{
    (void)fd, (void)what;
    reply(rpc);
}

static bool start_reload(struct rpc *rpc, struct error *err)
{
    struct api *api = rpc->context;
    CLEANUP(reload_free) struct reload reload = {.following = -1};
    if (!params_read(rpc, PARAMS({"accept", OPTIONAL, .strings = &reload.accepted}), err))
        return false;
    if (!session_reload(api->loop->reloader, &reload, err)) {
        error_prepend(err, "the old policy stays in force");
        rpc_fail(rpc, RPC_FAILED, err->message, describe_distrust(&reload));
        return true;
    }
    lifetime_republish(api);
    const char *hash = sessions_policy_hash(&api->decider->facts, &rpc->arena);
    struct waiting *waiting = rpc->detail = arena_new(&rpc->arena, struct waiting, 1);
    waiting->result = json_pack("{s:s,s:b}", "policy", hash, "changed", reload.changed);
    if (reload.following >= 0)
        waiting->followed =
            watch_fd(api->loop->base, take_fd(&reload.following), on_followed, rpc, err);
    if (waiting->followed)
        rpc->on_cancel = reply;
    else
        reply(rpc);
    return true;
}

const struct rpc_method reload_methods[] = {
    {"session.reload", start_reload},
    {0},
};
