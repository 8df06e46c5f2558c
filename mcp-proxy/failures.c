#include "mcp-proxy/failures.h"

#include <inttypes.h>

#include "common/order.h"
#include "mcp-proxy/calls.h"
#include "mcp-proxy/requests.h"
#include "mcp-proxy/salvage.h"
#include "mcp-proxy/send.h"
#include "mcp-proxy/tools.h"

static const char *const over_limit = "it is longer than 64 MiB";

enum late_answer {
    NO_LATE_ANSWER,
    LATE_ANSWER_POSSIBLE, /* so its id is reserved */
};

/* For one that is queued, judged, sent or cancelled. It is gone afterwards. */
static void request_fail(struct conversation *conversation, struct request *request,
                         enum outcome outcome, const char *why, enum late_answer late)
{
    cleanup_arena struct arena arena = {0};
    bool own = request->sender == SENT_BY_WEIR;
    call_drop(conversation, &request->call, outcome, why);
    send_error(conversation, request, CODE_FAILED, arena_printf(&arena, "weir: %s", why));
    if (late == LATE_ANSWER_POSSIBLE && request->key)
        request_reserve_id(conversation, request);
    else
        request_free(conversation, request);
    if (own)
        tools_stop_fetching(conversation);
}

void request_fail_for_answer(struct conversation *conversation, struct request *request,
                             const char *fault)
{
    cleanup_arena struct arena arena = {0};
    if (!awaits_answer(request))
        return;
    const char *side = request->sender == SENT_BY_SERVER ? "client" : "server";
    request_fail(conversation, request, OUTCOME_UNKNOWN,
                 arena_printf(&arena, "the %s's answer cannot be used: %s", side, fault),
                 NO_LATE_ANSWER);
}

bool request_cancel(struct conversation *conversation, struct request *request)
{
    if (!request)
        return true;
    if (request->sender == SENT_BY_WEIR)
        return false;
    if (request->stage == STAGE_QUEUED || request->stage == STAGE_JUDGED) {
        request_free(conversation, request);
        return false;
    }
    if (request->stage == STAGE_SENT) {
        request->stage = STAGE_CANCELLED;
        request->silence = (struct wait){0};
        batch_leave(conversation, &request->batch);
    }
    return true;
}

static void answer_garbled(struct conversation *conversation, enum sender sender, way_id way,
                           struct json id, enum error_code code, const char *fault)
{
    cleanup_arena struct arena arena = {0};
    struct request request = {.sender = sender, .way = way, .id = arena_span(&arena, id.text)};
    send_error(conversation, &request, code,
               arena_printf(&arena, "weir: the message cannot be used: %s", fault));
}

void take_garbled_from_client(struct conversation *conversation, way_id way, struct span start,
                              struct span end, bool too_long)
{
    cleanup_salvage struct salvage salvage = {0};
    salvage_read(&salvage, start, end);
    const char *fault = too_long ? over_limit : "it is not JSON, or is nested more than 256 deep";
    bool is_response = !salvage.has_method && (salvage.has_result || salvage.has_error);
    if (is_response)
        request_fail_for_answer(conversation,
                                request_find(conversation, SENT_BY_SERVER, way, salvage.id), fault);
    bool identified = is_present(salvage.id) && !is_response &&
                      !request_find(conversation, SENT_BY_CLIENT, way, salvage.id);
    answer_garbled(conversation, SENT_BY_CLIENT, way,
                   identified ? salvage.id : (struct json){SPAN("null")},
                   too_long ? CODE_FAILED : CODE_PARSE_ERROR, fault);
}

static bool awaits_server(const struct conversation *conversation, const struct request *request,
                          way_id way)
{
    return awaits_answer(request) && request->sender != SENT_BY_SERVER &&
           request->method != METHOD_LISTEN && request_is_near(conversation, request, way);
}

/* The request that an answer by `way` must be to, or NULL if there are none or several. */
static struct request *only_candidate(struct conversation *conversation, way_id way)
{
    struct request *found = NULL;
    EACH_LINKED (request, &conversation->requests) {
        if (!awaits_server(conversation, request, way))
            continue;
        if (found)
            return NULL;
        found = request;
    }
    return found;
}

void take_garbled_from_server(struct conversation *conversation, way_id way, struct span start,
                              struct span end, const char *fault)
{
    cleanup_salvage struct salvage salvage = {0};
    salvage_read(&salvage, start, end);
    bool too_long = !fault, identified = is_present(salvage.id);
    bool surely_message =
        too_long || (!salvage.has_prefix && (salvage.has_version || salvage.has_result));
    fault = too_long ? over_limit : fault;
    if (surely_message)
        send_remarkf(conversation, "weir: a message from the server cannot be used: %s", fault);
    else
        send_remark(conversation, start);

    if (salvage.has_method && !salvage.has_result && !salvage.has_error) {
        if (surely_message && identified &&
            !request_find(conversation, SENT_BY_SERVER, way, salvage.id))
            answer_garbled(conversation, SENT_BY_SERVER, way, salvage.id, CODE_INVALID_REQUEST,
                           fault);
        return;
    }
    struct request *request = identified
                                  ? request_find(conversation, SENT_BY_CLIENT, way, salvage.id)
                                  : only_candidate(conversation, way);
    if (surely_message && identified) {
        request_fail_for_answer(conversation, request, fault);
    } else if (too_long) {
        EACH_LINKED (candidate, &conversation->requests)
            if (awaits_server(conversation, candidate, way))
                request_fail(conversation, candidate, OUTCOME_UNKNOWN,
                             "the server sent a message longer than 64 MiB, which may have been "
                             "the answer",
                             LATE_ANSWER_POSSIBLE);
    } else if (awaits_answer(request) && (surely_message || identified) &&
               (salvage.has_result || salvage.has_error)) {
        /* It may be a line of a log, which the answer itself will follow. */
        request->doubtful = true;
        request->silence = (struct wait){0};
    }
}

void conversation_too_long(struct conversation *conversation, way_id way, bool from_client,
                           struct span start, struct span end)
{
    if (from_client)
        take_garbled_from_client(conversation, way, start, end, true);
    else
        take_garbled_from_server(conversation, way, start, end, NULL);
}

void conversation_abandon(struct conversation *conversation, way_id way, enum outcome outcome,
                          const char *why)
{
    EACH_LINKED (request, &conversation->requests) {
        if ((way && request->way != way) || request->stage == STAGE_REVIEWED)
            continue;
        if (request->sender != SENT_BY_SERVER) {
            request_fail(conversation, request, outcome, why, NO_LATE_ANSWER);
        } else if (!way) { /* else the client may still respond, by another way */
            call_drop(conversation, &request->call, OUTCOME_UNKNOWN, why);
            request_free(conversation, request);
        }
    }
    /* Without a session, an id means nothing once its way has gone. */
    if (conversation->settings.ids_by_way)
        EACH_LINKED (request, &conversation->reserved)
            if (request->sender != SENT_BY_SERVER && (!way || request->way == way))
                request_free(conversation, request);
}

void conversation_client_ended(struct conversation *conversation)
{
    EACH_LINKED (request, &conversation->requests)
        if (request->sender == SENT_BY_SERVER && awaits_answer(request))
            request_fail(conversation, request, OUTCOME_UNKNOWN, "the client has ended",
                         NO_LATE_ANSWER);
}

static void time_out(struct conversation *conversation, struct request *request)
{
    cleanup_arena struct arena arena = {0};
    if (!conversation->settings.only_listens && request->method != METHOD_INITIALIZE) {
        const char *cancellation =
            arena_printf(&arena,
                         "{\"jsonrpc\":\"2.0\",\"method\":\"notifications/cancelled\","
                         "\"params\":{\"requestId\":%s,\"reason\":\"timed out\"}}",
                         request->id);
        send_to_server(conversation, new_own_way(conversation), span_of(cancellation));
    }
    request_fail(conversation, request, OUTCOME_UNKNOWN,
                 arena_printf(&arena,
                              "the server gave no sign of life for %" PRId64
                              " s; its \"timeout\" in weir.json can be raised",
                              conversation->settings.timeout),
                 LATE_ANSWER_POSSIBLE);
}

static void tick_request(struct conversation *conversation, struct request *request, int64_t now)
{
    int64_t silence = wait_seconds(&request->silence, now);
    int64_t timeout = conversation->settings.timeout;
    if (request->stage == STAGE_CANCELLED) {
        if (silence >= GRACE_SECONDS)
            request_fail(conversation, request, OUTCOME_UNKNOWN, "it was cancelled",
                         LATE_ANSWER_POSSIBLE);
    } else if (request->sender == SENT_BY_SERVER) {
        if (silence >= PATIENCE_SECONDS)
            request_fail(conversation, request, OUTCOME_UNKNOWN, "the client gave no response",
                         LATE_ANSWER_POSSIBLE);
    } else if (request->doubtful && silence >= GRACE_SECONDS) {
        request_fail(conversation, request, OUTCOME_UNKNOWN, "the server's answer was garbled",
                     LATE_ANSWER_POSSIBLE);
    } else if (timeout && silence >= timeout && request->method != METHOD_LISTEN &&
               request->method != METHOD_TASK_RESULT) {
        time_out(conversation, request);
    }
}

/* A server that waits for the client is alive, and nothing says for which call it waits. */
static void excuse_waiting_server(struct conversation *conversation)
{
    cleanup_vec VEC(way_id) ways = {0};
    EACH_LINKED (request, &conversation->requests)
        if (request->sender == SENT_BY_SERVER && request->stage != STAGE_CANCELLED)
            vec_push(&ways, request->way);
    if (!ways.count)
        return;
    qsort(ways.items, ways.count, sizeof(way_id), order_ids_at);
    EACH_LINKED (request, &conversation->requests)
        if (request->sender != SENT_BY_SERVER && request->stage == STAGE_SENT &&
            (!conversation->settings.ids_by_way ||
             bsearch(&request->way, ways.items, ways.count, sizeof(way_id), order_ids_at)))
            request->silence = (struct wait){0};
}

void conversation_tick(struct conversation *conversation, int64_t now)
{
    excuse_waiting_server(conversation);
    EACH_LINKED (request, &conversation->requests)
        if (awaits_answer(request))
            tick_request(conversation, request, now);
    EACH_LINKED (request, &conversation->reserved)
        if (wait_seconds(&request->silence, now) >= PATIENCE_SECONDS)
            request_free(conversation, request);
    calls_tick(conversation, now);
}
