#include "mcp-proxy/calls.h"
#include "mcp-proxy/inputs.h"
#include "mcp-proxy/requests.h"
#include "mcp-proxy/send.h"
#include "mcp-proxy/tools.h"

struct conversation *conversation_new(struct conversation_host host,
                                      struct conversation_settings settings)
{
    struct conversation *conversation = allocate(sizeof *conversation);
    *conversation = (struct conversation){host, settings, .tools.changes = 1};
    TAILQ_INIT(&conversation->requests);
    TAILQ_INIT(&conversation->reserved);
    TAILQ_INIT(&conversation->paused);
    TAILQ_INIT(&conversation->questions);
    return conversation;
}

void conversation_free(struct conversation *conversation)
{
    static const char *const why = "the connection ended first";
    if (!conversation)
        return;
    EACH_LINKED (request, &conversation->requests) {
        if (request->batch)
            unhold(conversation, &request->batch->answers);
        call_drop(conversation, &request->call, OUTCOME_UNKNOWN, why);
        request_free(conversation, request);
    }
    EACH_LINKED (request, &conversation->reserved)
        request_free(conversation, request);
    EACH_LINKED (question, &conversation->questions) {
        if (question->topic == ABOUT_REQUEST) {
            question->call->action = 0; /* whether it still runs is for the verdict to say */
            call_drop(conversation, &question->call, OUTCOME_UNKNOWN, why);
        }
        free(question);
    }
    EACH_LINKED (call, &conversation->paused)
        call_drop(conversation, &call, OUTCOME_UNKNOWN, why);
    tools_free(&conversation->tools);
    free(conversation);
}

void conversation_answer(struct conversation *conversation, const struct net_verdict *verdict)
{
    /* Verdicts mostly come in the order of their questions. */
    cleanup_free struct question *question = TAILQ_FIRST(&conversation->questions);
    while (question && question->ticket != verdict->ticket)
        question = TAILQ_NEXT(question, link);
    if (!question)
        return;
    TAILQ_REMOVE(&conversation->questions, question, link);
    if (question->request)
        question->request->question = NULL;
    switch (question->topic) {
    case ABOUT_REQUEST:
        call_take_verdict(conversation, question, verdict);
        break;
    case ABOUT_TOOLS:
        tools_take_verdict(conversation, question->request, verdict);
        break;
    case ABOUT_INPUT:
        inputs_take_verdict(conversation, question, verdict);
        break;
    }
}

void conversation_follow_policy(struct conversation *conversation, bool rules_read_results)
{
    conversation->settings.rules_read_results = rules_read_results;
    if (conversation->tools.client_may_be_told && !conversation->settings.only_listens)
        send_to_client(
            conversation, 0,
            SPAN("{\"jsonrpc\":\"2.0\",\"method\":\"notifications/tools/list_changed\"}"));
}

bool conversation_is_holding(const struct conversation *conversation, way_id way)
{
    if (!way && !TAILQ_EMPTY(&conversation->questions))
        return true;
    EACH_LINKED (request, &conversation->requests)
        if ((!way || request->way == way) && request->stage != STAGE_SENT &&
            request->stage != STAGE_CANCELLED)
            return true;
    EACH_LINKED (call, &conversation->paused)
        VEC_EACH (review, &call->reviews)
            if (review->way == way)
                return true;
    return false;
}

bool conversation_is_awaiting(const struct conversation *conversation, way_id way)
{
    EACH_LINKED (request, &conversation->requests)
        if (request->id && request->stage != STAGE_CANCELLED &&
            (way ? request->way == way && request->sender != SENT_BY_SERVER
                 : request->sender == SENT_BY_CLIENT && request->method != METHOD_LISTEN))
            return true;
    return false;
}

size_t conversation_held_bytes(const struct conversation *conversation)
{
    return conversation->held_bytes;
}

bool conversation_is_idle(const struct conversation *conversation)
{
    return TAILQ_EMPTY(&conversation->requests) && TAILQ_EMPTY(&conversation->reserved) &&
           TAILQ_EMPTY(&conversation->paused) && TAILQ_EMPTY(&conversation->questions);
}
