#include "mcp-proxy/tasks.h"

#include "mcp-proxy/calls.h"
#include "mcp-proxy/inputs.h"
#include "mcp-proxy/requests.h"
#include "mcp-proxy/send.h"

static struct call *task_find(struct conversation *conversation, const char *key)
{
    EACH_LINKED (call, &conversation->paused)
        if (key && call->task && !call->finished && string_equal(call->task, key))
            return call;
    return NULL;
}

static void task_end(struct conversation *conversation, struct call *call, struct json result,
                     struct json error)
{
    report_answer(conversation, &call->action, result, error);
    call_finish(conversation, call);
}

/* A task of 2025-11-25 that has completed runs on until its result is fetched: only that tells
 * whether it succeeded, and rules must see it before the client does. */
static void note_status(struct conversation *conversation, struct call *call, struct json task)
{
    struct json status = json_member(task, "status"), result = json_member(task, "result");
    struct json error = json_member(task, "error");
    call->silence = (struct wait){0};
    if (json_is(status, "completed") && is_given(result))
        task_end(conversation, call, result, NO_JSON);
    else if (json_is(status, "failed") || json_is(status, "cancelled"))
        task_end(conversation, call, NO_JSON, is_given(error) ? error : task);
}

/* `task` is the part of `message` that gives the state of the task with that key. */
static void pass_status(struct conversation *conversation, const char *key, struct request *request,
                        way_id way, struct json message, struct json task)
{
    struct call *call = task_find(conversation, key);
    if (call)
        note_status(conversation, call, task);
    if (is_given(json_member(task, "inputRequests"))) {
        /* A task outlives a connection, so its call may have been made on another. */
        if (!(call = task_find(conversation, key))) {
            call = allocate(sizeof *call);
            call->task = copy_string(key ? key : "");
            call->parent = conversation->parent;
            call_pause(conversation, call);
        }
        inputs_review(conversation, call, request, way, message, task);
    } else if (request) {
        send_answer(conversation, request, message.text);
        request_free(conversation, request);
    } else {
        send_to_client(conversation, way, message.text);
    }
}

bool task_start(struct conversation *conversation, struct call *call, struct request *request,
                const struct envelope *answer)
{
    struct json task = answer->result;
    if (!json_is(json_member(task, "resultType"), "task")) {
        if (!request->wants_task || is_given(json_member(task, "inputRequests")))
            return false;
        task = json_member(task, "task");
    }
    cleanup_free char *key = id_key_new(json_member(task, "taskId"));
    if (!key)
        return false;
    struct call *namesake = task_find(conversation, key);
    if (namesake) {
        report_no_answer(conversation, &namesake->action, OUTCOME_UNKNOWN,
                         "the server gave its task's id to another");
        call_finish(conversation, namesake);
    }
    call->task = copy_string(key);
    call_pause(conversation, call);
    pass_status(conversation, key, request, request->way, answer->whole, task);
    return true;
}

/* A client could provoke one of these, to end the action and then fetch its result unseen. */
static bool faults_the_request(struct json error)
{
    int64_t code;
    return json_whole_number(json_member(error, "code"), &code) &&
           ((code >= -32602 && code <= -32600) || (code >= -32099 && code <= -32020));
}

void task_take_answer(struct conversation *conversation, struct request *request,
                      const struct envelope *answer)
{
    struct call *call = task_find(conversation, request->task);
    if (call && request->method == METHOD_TASK_RESULT && !faults_the_request(answer->error))
        task_end(conversation, call, answer->result, answer->error);
    pass_status(conversation, request->task, request, request->way, answer->whole, answer->result);
}

void task_take_notification(struct conversation *conversation, way_id way,
                            const struct envelope *message)
{
    cleanup_free char *key = id_key_new(json_member(message->params, "taskId"));
    pass_status(conversation, key, NULL, way, message->whole, message->params);
}

void task_note_update(struct conversation *conversation, const struct request *request,
                      struct json params)
{
    struct call *call = task_find(conversation, request->task);
    if (call)
        inputs_take_responses(conversation, call, params);
}
