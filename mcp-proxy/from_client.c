/* What the client sends. A call goes no further than this without a verdict. */
#include "mcp-proxy/calls.h"
#include "mcp-proxy/failures.h"
#include "mcp-proxy/requests.h"
#include "mcp-proxy/send.h"
#include "mcp-proxy/tasks.h"
#include "mcp-proxy/tools.h"

struct arrival {
    way_id way;
    int64_t parent;
    const char *fault;   /* the host's, or NULL */
    struct batch *batch; /* or NULL */
};

static struct request *admit(struct conversation *conversation, const struct arrival *arrival,
                             const struct envelope *message)
{
    struct request *request = request_new(conversation, SENT_BY_CLIENT, arrival->way, message);
    request->parent = arrival->parent;
    if (request->id && (request->batch = arrival->batch))
        request->batch->waiting++;
    return request;
}

static void turn_away(struct conversation *conversation, struct request *request,
                      enum error_code code, const char *fault)
{
    cleanup_arena struct arena arena = {0};
    const char *text = arena_printf(&arena, "weir: the client's message is refused: %s", fault);
    if (!request->id)
        send_remark(conversation, span_of(text));
    send_error(conversation, request, code, text);
    request_free(conversation, request);
}

static void take_request(struct conversation *conversation, const struct arrival *arrival,
                         const struct envelope *message, const char *fault)
{
    struct request *request = admit(conversation, arrival, message);
    if (conversation->request_counts[SENT_BY_CLIENT] > MAX_REQUESTS) {
        turn_away(conversation, request, CODE_FAILED, "10000 requests are under way already");
        return;
    }
    if (!fault && !request_claim_id(conversation, request, message->id))
        fault = "its id is that of a request that may still be answered";

    if (is_string(message->name) && envelope_is_decided(message)) {
        if (fault || !tools_queue_call(conversation, request, message))
            call_ask(conversation, request, message, fault);
    } else if (fault) {
        turn_away(conversation, request, arrival->fault ? CODE_REFUSED : CODE_INVALID_REQUEST,
                  fault);
    } else {
        if (message->method == METHOD_LIST_TOOLS)
            tools_note_request(conversation, request, message->params);
        if (message->method == METHOD_UPDATE_TASK)
            task_note_update(conversation, request, message->params);
        send_to_server(conversation, arrival->way, message->whole.text);
    }
}

static void take_notification(struct conversation *conversation, way_id way,
                              const struct envelope *message)
{
    if (message->method != METHOD_CANCELLED ||
        request_cancel(conversation, request_find(conversation, SENT_BY_CLIENT, way,
                                                  json_member(message->params, "requestId"))))
        send_to_server(conversation, way, message->whole.text);
}

/* JSON-RPC has no answer to a response, so one that is refused gets only a remark. */
static void take_response(struct conversation *conversation, way_id way,
                          const struct envelope *message, const char *fault)
{
    struct request *request = request_find(conversation, SENT_BY_SERVER, way, message->id);
    if (!awaits_answer(request)) {
        if (request && request->stage == STAGE_RESERVED)
            request_free(conversation, request);
        fault = "it answers nothing that the server is asking";
    } else if (!fault && request->refused && !is_given(message->error)) {
        fault = "it has a result for a request that was refused";
    } else if (!fault) {
        if (request->call)
            report_answer(conversation, &request->call->action, message->result, message->error);
        call_drop(conversation, &request->call, OUTCOME_UNKNOWN, "");
        request_free(conversation, request);
        send_to_server(conversation, way, message->whole.text);
        return;
    } else {
        request_fail_for_answer(conversation, request, fault);
    }
    send_remarkf(conversation, "weir: the client's response is refused: %s", fault);
}

static void take_message(struct conversation *conversation, const struct arrival *arrival,
                         struct json json)
{
    struct envelope message = envelope_of(json);
    const char *fault = arrival->fault ? arrival->fault : fault_from_client(&message);
    bool has_method = is_present(message.name);
    if (!has_method && (is_present(message.result) || is_present(message.error))) {
        take_response(conversation, arrival->way, &message, fault);
    } else if (!fault && !is_present(message.id)) {
        take_notification(conversation, arrival->way, &message);
    } else {
        /* What is not even a notification is answered, with a null id. */
        if (!is_string(message.name) && !is_present(message.id))
            message.id = (struct json){SPAN("null")};
        take_request(conversation, arrival, &message, fault);
    }
}

/* Each element is a message like any other, and goes to the host on its own. */
static void take_batch(struct conversation *conversation, struct arrival *arrival,
                       struct json batch)
{
    size_t count = json_count(batch);
    if (count == 0 || count > MAX_BATCH) {
        send_error_without_id(conversation, arrival->way, CODE_INVALID_REQUEST,
                              "weir: a batch must hold from 1 to 1000 messages");
        return;
    }
    arrival->batch = batch_new(arrival->way);
    EACH_ELEMENT (element, batch) {
        if (!conversation->settings.only_listens)
            arrival->way = new_own_way(conversation);
        take_message(conversation, arrival, element.value);
    }
    batch_leave(conversation, &arrival->batch);
}

void conversation_from_client(struct conversation *conversation, way_id way, int64_t parent,
                              struct span text, const char *fault)
{
    struct arrival arrival = {way, parent, *fault ? fault : NULL};
    conversation->parent = parent;
    cleanup_document struct document document = {0};
    struct json root = document_read(&document, text);
    if (is_array(root))
        take_batch(conversation, &arrival, root);
    else if (is_present(root))
        take_message(conversation, &arrival, root);
    else if (json_trim(text).size)
        take_garbled_from_client(conversation, way, text, text, false);
}
