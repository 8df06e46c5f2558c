#include "broker/api/api.h"

#include "broker/api/reload.h"
#include "broker/api/snapshots.h"
#include "common/members.h"
#include "common/text/text.h"

static const struct rpc_method *const owner_methods[] = {
    command_methods, command_control_methods, file_methods,   tool_methods,
    check_methods,   lifetime_methods,        follow_methods, approval_methods,
    reload_methods,  snapshot_methods,        NULL,
};

bool api_start(struct api *api, struct error *err)
{
    enum {
        MOST_CLIENTS = 512,
        MOST_CALL_IDS = 1000000,
    };
    run_calls_start(api);
    tools_start(api);
    api->call_ids.most = MOST_CALL_IDS;
    api->owner = (struct rpc_server){api->loop->base, owner_methods, api, API_MOST_MESSAGE_BYTES,
                                     MOST_CLIENTS};
    return lifetime_start(api, err);
}

void api_stop(struct api *api)
{
    run_calls_stop(api);
    file_calls_stop(api);
    tools_stop(api);
    checks_stop(api);
    lifetime_stop(api);
    if (api->owner.client_count) /* so that no reply or event is ahead of the history */
        decider_flush(api->decider);
    followers_stop(api);
    rpc_server_close(&api->owner);
    call_ids_free(&api->call_ids); /* last, when every call has been answered */
}

bool api_check_agent(const char *agent, struct error *err)
{
    enum {
        LONGEST = 256
    };
    return !agent || (*agent && strlen(agent) <= LONGEST) ||
           fail(err, "\"agent\" must be a name of 1 to %d bytes", LONGEST);
}

const char *api_copy_agent(const char *agent, struct arena *arena)
{
    return agent ? text_from_bytes(arena, arena_string(arena, agent)) : NULL;
}

json_t *api_describe_refusal(const struct verdict *verdict)
{
    json_t *rules = json_array();
    for (size_t i = 0; i < verdict->rule_count; i++) {
        const struct policy_rule *rule = verdict->rules[i];
        json_array_append_new(rules,
                              json_pack("{s:o,s:o}", "id", wire_from_text(rule->id), "description",
                                        wire_from_text(rule->description ?: "")));
    }
    const char *reason = verdict->reason ?: "";
    if (!*reason && verdict->rule_count)
        reason = verdict->rules[0]->description ?: "";
    return json_pack("{s:o,s:O?,s:o,s:o,s:o,s:o}", "action", number_or_null(verdict->action),
                     "rule", json_object_get(json_array_get(rules, 0), "id"), "rules", rules,
                     "reason", wire_from_text(reason), "retry_after",
                     number_or_null(verdict->retry_after), "message",
                     wire_from_text(verdict->refusal));
}
