/* approval.* and grant.*, for the history that the session uses. */
#include "broker/api/api.h"
#include "broker/api/params.h"
#include "broker/approval/desk.h"

static bool open_desk(struct desk *desk, const struct rpc *rpc, struct error *err)
{
    const struct api *api = rpc->context;
    return desk_open(desk, api->decider->history.database.path, err);
}

/* Takes `result`, which is NULL after a failure. */
static bool reply(struct rpc *rpc, json_t *result, const struct error *err)
{
    if (result)
        rpc_reply(rpc, result);
    else
        rpc_fail(rpc, err->code == DESK_NOT_FOUND ? RPC_NOT_FOUND : RPC_FAILED, err->message, NULL);
    return true;
}

static bool list(struct rpc *rpc, const char *name, json_t *(*find)(struct desk *, struct error *),
                 struct error *err)
{
    if (!params_read(rpc, NO_PARAMS, err))
        return false;
    cleanup_desk struct desk desk = {0};
    json_t *items = open_desk(&desk, rpc, err) ? find(&desk, err) : NULL;
    return reply(rpc, items ? json_pack("{so}", name, items) : NULL, err);
}

static bool list_prompts(struct rpc *rpc, struct error *err)
{
    return list(rpc, "prompts", desk_prompts, err);
}

static bool list_grants(struct rpc *rpc, struct error *err)
{
    return list(rpc, "grants", desk_grants, err);
}

static bool answer_prompt(struct rpc *rpc, struct error *err)
{
    int64_t id = 0;
    struct answer answer = {.signature.via = "api"};
    if (!params_read(
            rpc,
            PARAMS({"id", REQUIRED, .number = &id}, {"allow", REQUIRED, .flag = &answer.allow},
                   {"for", .milliseconds = &answer.milliseconds},
                   {"scope", .string = &answer.scope}, {"reason", .string = &answer.reason},
                   {"by", .string = &answer.signature.by}),
            err) ||
        !answer_check(&answer, err))
        return false;
    cleanup_desk struct desk desk = {0};
    bool answered = open_desk(&desk, rpc, err) && desk_answer(&desk, id, &answer, NULL, err);
    return reply(rpc, answered ? json_object() : NULL, err);
}

static bool revoke_grant(struct rpc *rpc, struct error *err)
{
    int64_t id = 0;
    struct signature signature = {"api"};
    if (!params_read(rpc, PARAMS({"id", REQUIRED, .number = &id}, {"by", .string = &signature.by}),
                     err))
        return false;
    cleanup_desk struct desk desk = {0};
    bool revoked = open_desk(&desk, rpc, err) && desk_revoke(&desk, id, signature, err);
    return reply(rpc, revoked ? json_object() : NULL, err);
}

const struct rpc_method approval_methods[] = {
    {"approval.list", list_prompts},
    {"approval.answer", answer_prompt},
    {"grant.list", list_grants},
    {"grant.revoke", revoke_grant},
    {0},
};
