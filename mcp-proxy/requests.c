#include "mcp-proxy/requests.h"

#include <inttypes.h>
#include <search.h>

char *id_key_new(struct json id)
{
    cleanup_buffer struct buffer key = {0};
    return add_id_key(&key, id) ? copy_string(key.data) : NULL;
}

struct request *request_new(struct conversation *conversation, enum sender sender, way_id way,
                            const struct envelope *message)
{
    struct request *request = allocate(sizeof *request);
    *request = (struct request){
        .sender = sender,
        .stage = STAGE_SENT,
        .method = message->method,
        .way = way,
        .token = id_key_new(json_member(json_member(message->params, "_meta"), "progressToken")),
        .modern = is_present(envelope_version(message)),
        .wants_task = is_object(json_member(message->params, "task")),
    };
    if (is_present(message->id)) {
        /* Even an id that is refused may tell its sender which request that was. */
        bool echoed = (is_number(message->id) && message->id.text.size <= MAX_ID_BYTES) ||
                      is_usable_id(message->id);
        struct span id = echoed ? message->id.text : SPAN("null");
        request->id = memcpy(allocate(id.size + 1), id.data, id.size);
    }
    if (is_task_method(message->method))
        request->task = id_key_new(json_member(message->params, "taskId"));
    TAILQ_INSERT_TAIL(&conversation->requests, request, link);
    conversation->request_counts[sender]++;
    return request;
}

static bool add_index_key(struct buffer *out, const struct conversation *conversation,
                          enum sender sender, way_id way, struct json id)
{
    /* The client's response never comes the way that the server's request did. */
    if (sender == SENT_BY_SERVER)
        buffer_add_char(out, 's');
    else if (conversation->settings.ids_by_way)
        buffer_printf(out, "%" PRId64, way);
    return add_id_key(out, id);
}

static int compare_requests(const void *a, const void *b)
{
    return strcmp(((const struct request *)a)->key, ((const struct request *)b)->key);
}

bool request_claim_id(struct conversation *conversation, struct request *request, struct json id)
{
    cleanup_buffer struct buffer key = {0};
    if (!add_index_key(&key, conversation, request->sender, request->way, id))
        return false;
    request->key = copy_string(key.data);
    struct request **found = tsearch(request, &conversation->index, compare_requests);
    if (!found || *found != request)
        free(take_pointer(&request->key));
    return request->key;
}

struct request *request_find(const struct conversation *conversation, enum sender sender,
                             way_id way, struct json id)
{
    cleanup_buffer struct buffer key = {0};
    if (!add_index_key(&key, conversation, sender, way, id))
        return NULL;
    struct request **found =
        tfind(&(struct request){.key = key.data}, &conversation->index, compare_requests);
    return found ? *found : NULL;
}

bool request_is_near(const struct conversation *conversation, const struct request *request,
                     way_id way)
{
    return !conversation->settings.ids_by_way || request->way == way;
}

static void withdraw_question(struct conversation *conversation, const struct request *request)
{
    if (request->question && conversation->host.withdraw)
        conversation->host.withdraw(conversation->host.context, request->question->ticket);
}

void conversation_withdraw(struct conversation *conversation, way_id way)
{
    EACH_LINKED (request, &conversation->requests)
        if (request->way == way)
            withdraw_question(conversation, request);
}

/* Of all but its place in the index. */
static void request_strip(struct conversation *conversation, struct request *request)
{
    if (request->stage == STAGE_RESERVED) {
        TAILQ_REMOVE(&conversation->reserved, request, link);
        conversation->reserved_count--;
        return;
    }
    TAILQ_REMOVE(&conversation->requests, request, link);
    conversation->request_counts[request->sender]--;
    withdraw_question(conversation, request);
    if (request->question)
        request->question->request = NULL;
    unhold(conversation, &request->held);
    batch_leave(conversation, &request->batch);
    free(request->id);
    free(request->token);
    free(request->task);
}

void request_free(struct conversation *conversation, struct request *request)
{
    request_strip(conversation, request);
    if (request->key)
        tdelete(request, &conversation->index, compare_requests);
    free(request->key);
    free(request);
}

void request_reserve_id(struct conversation *conversation, struct request *request)
{
    request_strip(conversation, request);
    *request = (struct request){.sender = request->sender,
                                .stage = STAGE_RESERVED,
                                .way = request->way,
                                .key = request->key};
    TAILQ_INSERT_TAIL(&conversation->reserved, request, link);
    if (++conversation->reserved_count > MAX_RESERVED_IDS)
        request_free(conversation, TAILQ_FIRST(&conversation->reserved));
}

void hold(struct conversation *conversation, struct buffer *held, struct span bytes)
{
    buffer_add(held, bytes.data, bytes.size);
    conversation->held_bytes += bytes.size;
}

void unhold(struct conversation *conversation, struct buffer *held)
{
    conversation->held_bytes -= held->size;
    buffer_free(held);
}

struct batch *batch_new(way_id way)
{
    struct batch *batch = allocate(sizeof *batch);
    *batch = (struct batch){way, .waiting = 1};
    return batch;
}

static void batch_send(struct conversation *conversation, struct batch *batch)
{
    if (batch->answers.size == 0)
        return;
    hold(conversation, &batch->answers, SPAN("]"));
    conversation->host.to_client(conversation->host.context, batch->way,
                                 buffer_span(&batch->answers));
    unhold(conversation, &batch->answers);
}

void batch_add(struct conversation *conversation, struct batch *batch, struct span answer)
{
    if (batch->answers.size + answer.size > MAX_MESSAGE_BYTES)
        batch_send(conversation, batch);
    hold(conversation, &batch->answers, batch->answers.size ? SPAN(",") : SPAN("["));
    hold(conversation, &batch->answers, answer);
}

void batch_leave(struct conversation *conversation, struct batch **batch)
{
    struct batch *left = take_pointer(batch);
    if (!left || --left->waiting)
        return;
    batch_send(conversation, left);
    free(left);
}

void question_new(struct conversation *conversation, struct question question)
{
    struct question *kept = allocate(sizeof *kept);
    *kept = question;
    TAILQ_INSERT_TAIL(&conversation->questions, kept, link);
    if (kept->request)
        kept->request->question = kept;
}

void question_ask(struct conversation *conversation, struct question question,
                  struct mcp_call *call)
{
    call->server = conversation->settings.server;
    conversation->host.ask_call(conversation->host.context, call);
    question.ticket = call->ticket;
    question_new(conversation, question);
}
