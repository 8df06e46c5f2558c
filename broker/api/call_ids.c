#include "broker/api/call_ids.h"

#include <search.h>

#include "broker/history/encoding.h"
#include "common/fault.h"
#include "common/members.h"
#include "common/text/digest.h"

enum {
    KEY_BYTES = 16,
    SHORT_REPLY_BYTES = 48, /* one that only names its action, which is kept for good */
    MOST_KEPT_BYTES = 32 << 20,
};

struct retry {
    struct rpc *rpc;
    struct call_id *id;
    LIST_ENTRY(retry) link;
};

struct call_id {
    unsigned char key[KEY_BYTES]; /* first, so that a key can be looked up by itself */
    unsigned char request[KEY_BYTES];
    struct call_ids *ids;
    struct rpc *first; /* until it is answered */
    LIST_HEAD(, retry) retries;
    int64_t action;
    char *reply; /* its "result" or "error" in an object, or NULL if that is no longer kept */
    struct call_id *newer;
};

static void make_key(struct span text, unsigned char key[KEY_BYTES])
{
    unsigned char whole[DIGEST_BYTES];
    digest(text, whole);
    memcpy(key, whole, KEY_BYTES);
}

static int compare_keys(const void *a, const void *b)
{
    return memcmp(a, b, KEY_BYTES);
}

/* A parameter that is null counts as left out. */
static void make_request_key(const struct rpc *rpc, unsigned char key[KEY_BYTES])
{
    cleanup_json json_t *given = json_object();
    const char *name;
    json_t *value;
    json_object_foreach (rpc->params, name, value) {
        if (!json_is_null(value))
            json_object_set_nocheck(given, name, value);
    }
    cleanup_buffer struct buffer text = {0};
    buffer_add_string(&text, rpc->method->name);
    encode_json(&text, given);
    make_key(buffer_span(&text), key);
}

static struct call_id *find(const struct call_ids *ids, const unsigned char key[KEY_BYTES])
{
    struct call_id **found = tfind(key, &ids->tree, compare_keys);
    return found ? *found : NULL;
}

/* Takes `reply`. */
static void repeat(struct rpc *rpc, json_t *reply)
{
    json_t *result = json_object_get(reply, "result"), *error = json_object_get(reply, "error");
    if (result) {
        json_object_set_new_nocheck(result, "repeated", json_true());
        rpc_reply(rpc, json_incref(result));
    } else {
        json_t *data = json_incref(json_object_get(error, "data")) ?: json_object();
        json_object_set_new_nocheck(data, "repeated", json_true());
        rpc_fail(rpc, number_in(error, "code"),
                 json_string_value(json_object_get(error, "message")), data);
    }
    json_decref(reply);
}

static void keep(struct call_id *id, struct span reply)
{
    struct call_ids *ids = id->ids;
    id->reply = copy_string(reply.data);
    if (reply.size <= SHORT_REPLY_BYTES)
        return;
    *(ids->oldest ? &ids->newest->newer : &ids->oldest) = id;
    ids->newest = id;
    for (ids->kept_bytes += reply.size; ids->kept_bytes > MOST_KEPT_BYTES;
         ids->oldest = ids->oldest->newer) {
        ids->kept_bytes -= strlen(ids->oldest->reply);
        free(take_pointer(&ids->oldest->reply));
    }
}

static void on_first_reply(struct rpc *rpc, const char *member, json_t *value)
{
    struct call_id *id = rpc->listener;
    id->first = NULL;
    cleanup_json json_t *reply = json_pack("{s:O}", member, value);
    for (struct retry *retry; (retry = LIST_FIRST(&id->retries));) {
        LIST_REMOVE(retry, link);
        repeat(retry->rpc, json_deep_copy(reply));
    }
    json_int_t code = number_in(json_object_get(reply, "error"), "code");
    if (code == RPC_INVALID_PARAMS || code == RPC_OVER_LIMIT) {
        tdelete(id, &id->ids->tree, compare_keys);
        id->ids->count--;
        free(id);
        return;
    }
    id->action = number_in(value, "action");
    cleanup_buffer struct buffer text = {0};
    encode_json(&text, reply);
    keep(id, buffer_span(&text));
}

static void on_retry_cancelled(struct rpc *rpc)
{
    struct retry *retry = rpc->detail;
    struct call_id *id = retry->id;
    LIST_REMOVE(retry, link);
    rpc_fail(rpc, RPC_CANCELLED, "the retry was cancelled", NULL);
    rpc_share(id->first, !LIST_EMPTY(&id->retries));
}

static void take_retry(struct call_id *id, struct rpc *rpc)
{
    if (id->first) {
        struct retry *retry = rpc->detail = arena_new(&rpc->arena, struct retry, 1);
        *retry = (struct retry){rpc, id};
        LIST_INSERT_HEAD(&id->retries, retry, link);
        json_object_clear(rpc->params);
        rpc->on_cancel = on_retry_cancelled;
        rpc_share(id->first, true);
        return;
    }
    struct error ignored;
    json_t *reply = id->reply ? wire_parse(span_of(id->reply), &ignored) : NULL;
    if (reply)
        repeat(rpc, reply);
    else
        rpc_fail(rpc, RPC_OVER_LIMIT,
                 "the call with that \"call_id\" was made, but its reply is no longer kept; "
                 "`weir log` shows how it went",
                 json_pack("{s:b,s:o}", "repeated", true, "action", number_or_null(id->action)));
}

static void add(struct call_ids *ids, struct rpc *rpc, const struct call_id *keys)
{
    struct call_id *id = allocate(sizeof *id);
    *id = *keys;
    id->ids = ids;
    id->first = rpc;
    if (!tsearch(id, &ids->tree, compare_keys))
        exit_out_of_memory();
    ids->count++;
    rpc->on_reply = on_first_reply;
    rpc->listener = id;
}

bool call_ids_claim(struct call_ids *ids, struct rpc *rpc, const char *id)
{
    if (!id)
        return true;
    struct call_id keys = {0};
    make_key(span_of(id), keys.key);
    make_request_key(rpc, keys.request);
    struct call_id *known = find(ids, keys.key);
    if (!known && ids->count < ids->most) {
        add(ids, rpc, &keys);
        return true;
    }
    if (!known)
        rpc_fail(rpc, RPC_OVER_LIMIT,
                 arena_printf(&rpc->arena,
                              "the session has had its limit of %zu call ids; start a new session",
                              ids->most),
                 NULL);
    else if (compare_keys(known->request, keys.request))
        rpc_fail(rpc, RPC_CONFLICT,
                 "that \"call_id\" belongs to a call with other parameters; give each its own",
                 NULL);
    else
        take_retry(known, rpc);
    return false;
}

int64_t call_ids_action(const struct call_ids *ids, const char *id)
{
    unsigned char key[KEY_BYTES];
    make_key(span_of(id), key);
    const struct call_id *known = find(ids, key);
    return known ? known->action : 0;
}

static void free_id(void *id)
{
    free(((struct call_id *)id)->reply);
    free(id);
}

void call_ids_free(struct call_ids *ids)
{
    tdestroy(ids->tree, free_id);
    *ids = (struct call_ids){0};
}
