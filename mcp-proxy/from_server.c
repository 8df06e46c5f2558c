/* What the server sends. None of it reaches the client uncleaned, or as the answer to anything
 * but the request that is waiting for it. */
#include "mcp-proxy/calls.h"
#include "mcp-proxy/failures.h"
#include "mcp-proxy/requests.h"
#include "mcp-proxy/send.h"
#include "mcp-proxy/tasks.h"
#include "mcp-proxy/tools.h"

static const char *const uncleanable = "two of its keys are equal once they are cleaned";

static void take_request(struct conversation *conversation, way_id way,
                         const struct envelope *message)
{
    struct request *request = request_new(conversation, SENT_BY_SERVER, way, message);
    request->parent = conversation->parent;
    const char *fault = NULL;
    bool crowded = conversation->request_counts[SENT_BY_SERVER] > MAX_REQUESTS;
    if (crowded)
        fault = "weir: 10000 requests are under way already";
    else if (!request_claim_id(conversation, request, message->id))
        fault = "its id is that of a request that may still be answered";

    if (!crowded && message->method != METHOD_PING) {
        call_ask(conversation, request, message, fault);
    } else if (fault) {
        send_error(conversation, request, CODE_FAILED, fault);
        request_free(conversation, request);
    } else {
        send_to_client(conversation, way, message->whole.text);
    }
}

static void note_progress(struct conversation *conversation, way_id way, struct json params)
{
    cleanup_free char *token = id_key_new(json_member(params, "progressToken"));
    EACH_LINKED (request, &conversation->requests)
        if (token && request->token && request->sender == SENT_BY_CLIENT &&
            request->stage == STAGE_SENT && request_is_near(conversation, request, way) &&
            string_equal(request->token, token)) {
            request->silence = (struct wait){0};
            request->doubtful = false;
        }
}

/* It names the server's own request or, in the stateless era, a subscription that has ended. */
static bool note_cancellation(struct conversation *conversation, way_id way, struct json params)
{
    struct json id = json_member(params, "requestId");
    struct request *request = request_find(conversation, SENT_BY_SERVER, way, id);
    if (request)
        return request_cancel(conversation, request);
    request = request_find(conversation, SENT_BY_CLIENT, way, id);
    if (awaits_answer(request) && request->method == METHOD_LISTEN)
        request_cancel(conversation, request);
    return true;
}

static void take_notification(struct conversation *conversation, way_id way,
                              const struct envelope *message)
{
    if (message->method == METHOD_TASK_STATUS) {
        task_take_notification(conversation, way, message);
        return;
    }
    if (message->method == METHOD_PROGRESS)
        note_progress(conversation, way, message->params);
    if (message->method == METHOD_TOOLS_CHANGED)
        tools_note_change(conversation);
    if (message->method != METHOD_CANCELLED ||
        note_cancellation(conversation, way, message->params))
        send_to_client(conversation, way, message->whole.text);
}

/* Returns why it cannot be used, or NULL. */
static const char *pass_answer(struct conversation *conversation, struct request *request,
                               const struct envelope *original)
{
    if (!request->call && !is_task_method(request->method) &&
        is_given(json_member(original->result, "inputRequests")))
        return "it asks for input, which only the answer to a call may";
    if (request->method == METHOD_LIST_TOOLS && !is_given(original->error))
        return tools_take_page(conversation, request, original->whole);
    if (request->sender == SENT_BY_WEIR)
        return "it is an error";

    cleanup_document struct document cleaned = {0};
    struct envelope answer =
        envelope_of(cleaned_for_client(conversation, original->whole, &cleaned));
    if (!is_present(answer.whole))
        return uncleanable;
    if (request->call) {
        call_take_answer(conversation, request, &answer);
    } else if (is_task_method(request->method)) {
        task_take_answer(conversation, request, &answer);
    } else {
        send_answer(conversation, request, answer.whole.text);
        request_free(conversation, request);
    }
    return NULL;
}

/* An HTTP server that turns a request away may not have read its id. On a stream, such an error is
 * as likely to be about a notification, so there it is taken only for the discovery probe's. */
static struct request *turned_away(struct conversation *conversation, way_id way)
{
    EACH_LINKED (request, &conversation->requests)
        if (request->sender == SENT_BY_CLIENT && awaits_answer(request) &&
            (conversation->settings.only_listens ? request->way == way
                                                 : request->method == METHOD_DISCOVER))
            return request;
    return NULL;
}

static void take_error_without_id(struct conversation *conversation, way_id way,
                                  const struct envelope *answer)
{
    struct request *request = turned_away(conversation, way);
    if (!request) {
        send_remarkf(conversation, "weir: the server reports an error: %.*s",
                     SPAN_ARG(answer->error.text));
        return;
    }
    cleanup_document struct document document = {0};
    struct envelope named = *answer;
    if (!conversation->settings.only_listens) {
        buffer_printf(&document.copy, "{\"jsonrpc\":\"2.0\",\"id\":%s,\"error\":%.*s}", request->id,
                      SPAN_ARG(answer->error.text));
        named = envelope_of(document_read(&document, buffer_span(&document.copy)));
    }
    const char *fault = pass_answer(conversation, request, &named);
    if (fault)
        request_fail_for_answer(conversation, request, fault);
}

static void take_answer(struct conversation *conversation, way_id way,
                        const struct envelope *answer)
{
    struct request *request = request_find(conversation, SENT_BY_CLIENT, way, answer->id);
    const char *fault;
    if (!is_given(answer->id) && is_given(answer->error))
        take_error_without_id(conversation, way, answer);
    else if (request && request->stage == STAGE_RESERVED)
        request_free(conversation, request);
    else if (awaits_answer(request) && (fault = pass_answer(conversation, request, answer)))
        request_fail_for_answer(conversation, request, fault);
}

static void take_message(struct conversation *conversation, way_id way, struct json json)
{
    struct envelope message = envelope_of(json);
    const char *fault = fault_from_server(&message);
    cleanup_document struct document cleaned = {0};
    if (!fault && is_present(message.name)) {
        message = envelope_of(cleaned_for_client(conversation, json, &cleaned));
        fault = is_present(message.whole) ? fault_from_server(&message) : uncleanable;
    }
    if (fault)
        take_garbled_from_server(conversation, way, json.text, SPAN(""), fault);
    else if (!is_present(message.name))
        take_answer(conversation, way, &message);
    else if (is_present(message.id))
        take_request(conversation, way, &message);
    else
        take_notification(conversation, way, &message);
}

static bool is_batch(struct json root)
{
    struct json_entry first = {0};
    return is_array(root) && json_next(root, &first) &&
           is_present(json_member(first.value, "jsonrpc"));
}

void conversation_from_server(struct conversation *conversation, way_id way, struct span text)
{
    cleanup_document struct document document = {0};
    struct json root = document_read(&document, text);
    text = json_trim(text);
    if (is_batch(root)) {
        EACH_ELEMENT (element, root)
            take_message(conversation, way, element.value);
    } else if (is_present(root)) {
        take_message(conversation, way, root);
    } else if (text.size) {
        take_garbled_from_server(conversation, way, text, text,
                                 "it is not JSON, or is nested more than 256 deep");
    }
}
