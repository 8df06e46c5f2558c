/* Random conversations. The script itself checks that each allowed action has one outcome. */
#include <jansson.h>

#include "tests/conversation/script.h"
#include "tests/unit/check.h"

enum {
    STEPS = 120
};

/* By id. */
static struct sent {
    int answers;
    bool cancelled;
} sent[STEPS];
static int sent_count;
static VEC(const char *) own_ids;
static VEC(size_t) grants; /* tickets that were allowed, and not yet used */
static uint64_t seed;

#define TEXT(...) arena_printf(&script.arena, __VA_ARGS__)
#define RESULT_WITH_SECRET ("'result':{'a':'" SECRET "'}")
#define ONE_OF(...) \
    ((const char *[]){__VA_ARGS__})[check_random(&seed, COUNT_OF(((const char *[]){__VA_ARGS__})))]

static void use_grant(const char *method, const char *tool, json_t *arguments)
{
    VEC_EACH (grant, &grants) {
        const struct ticket *ticket = &script.tickets.items[*grant];
        json_auto_t *judged = json_loads(ticket->args, 0, NULL);
        if (string_equal(ticket->method, method) && string_equal(ticket->tool, tool) &&
            json_equal(judged, arguments)) {
            vec_remove(&grants, grant);
            return;
        }
    }
    FAIL("%s %s was not allowed:\n%s", method, tool, happened());
}

static void watch(bool to_client, json_t *message)
{
    json_t *id = json_object_get(message, "id"), *params = json_object_get(message, "params");
    const char *method = json_string_value(json_object_get(message, "method"));
    if (!method) {
        if (to_client && json_is_integer(id))
            sent[json_integer_value(id)].answers++;
    } else if (to_client) {
        if (string_equal(method, "roots/list"))
            use_grant(method, "", params);
    } else {
        if (string_equal(method, "tools/call"))
            use_grant(method, json_string_value(json_object_get(params, "name")),
                      json_object_get(params, "arguments"));
        if (json_is_string(id))
            vec_push(&own_ids, arena_string(&script.arena, json_string_value(id)));
    }
}

static void on_message(bool to_client, way_id way, struct span text)
{
    CHECK(way != 0);
    json_auto_t *message = json_loadb(text.data, text.size, 0, NULL);
    size_t index;
    json_t *element;
    json_array_foreach (message, index, element)
        watch(to_client, element);
    watch(to_client, message);
}

static const char *some_request(void)
{
    int id = sent_count++;
    const char *call = TEXT("'method':'tools/call','params':{'name':'%s','arguments':{'n':%s}%s}",
                            ONE_OF("a", "b"), ONE_OF("1", "1", "2", "1,'n':2", "1,'N':2"),
                            ONE_OF("", "", ",'requestState':'s','inputResponses':{'r':{}}",
                                   ",'task':{}", ",'Arguments':{}"));
    return TEXT(
        RPC("'id':%d,%s"), id,
        ONE_OF(call, call, call, call, "'method':'ping'", "'method':'tools/list'",
               "'method':'tasks/get','params':{'taskId':'k'}",
               "'method':'tasks/result','params':{'taskId':'k'}",
               "'method':'tasks/update','params':{'taskId':'k','inputResponses':{'r':{}}}"));
}

static const char *some_answer(void)
{
    return ONE_OF(
        "'result':{'tools':[{'name':'a'}]}", "'result':{'tools':[],'nextCursor':'c'}",
        "'error':{'code':1}", "'result':{'a':NaN}", RESULT_WITH_SECRET,
        "'result':{'resultType':'input_required','requestState':'s'}",
        "'result':{'requestState':'s','inputRequests':{'r':{'method':'x'},'q':{'method':'y'}}}",
        "'result':{'resultType':'task','taskId':'k'}", "'result':{'task':{'taskId':'k'}}",
        "'result':{'status':'completed','result':{}}", "'result':{'status':'failed'}");
}

static void decide_one(size_t index)
{
    const struct ticket *ticket = &script.tickets.items[index];
    bool allowed = !ticket->faulty && check_random(&seed, 4);
    if (allowed && !ticket->about_tools)
        vec_push(&grants, index);
    decide(index + 1,
           allowed                  ? NET_ALLOWED
           : check_random(&seed, 4) ? NET_REFUSED
                                    : NET_FAILED,
           NULL);
}

static void decide_some(uint64_t odds)
{
    for (size_t i = 0; i < script.tickets.count; i++)
        if (script.tickets.items[i].open && check_random(&seed, odds) == 0)
            decide_one(i);
}

static void take_step(void)
{
    int id = sent_count - 1 - check_random(&seed, sent_count < 6 ? sent_count : 6);
    switch (check_random(&seed, 16)) {
    case 0:
    case 1:
    case 2:
        client(some_request());
        break;
    case 3: {
        const char *first = some_request();
        client(TEXT("[%s,%s]", first, some_request()));
        break;
    }
    case 4:
        sent[id].cancelled = true;
        client(TEXT(RPC("'method':'notifications/cancelled','params':{'requestId':%d}"), id));
        break;
    case 5:
        server(ONE_OF(RPC("'id':'s','method':'roots/list','params':{}"), "banner",
                      RPC("'method':'notifications/cancelled','params':{'requestId':'s'}"),
                      RPC("'method':'notifications/tools/list_changed'"),
                      RPC("'method':'notifications/tasks','params':{'taskId':'k',"
                          "'inputRequests':{'r':{'method':'z'}}}")));
        break;
    case 6:
        client(RESULT('s', ""));
        break;
    case 7:
        if (own_ids.count)
            server(TEXT(RPC("'id':'%s',%s"), own_ids.items[--own_ids.count], some_answer()));
        break;
    case 8:
        if (check_random(&seed, 8))
            pass_seconds(check_random(&seed, 8) ? 4 : 100000);
        else if (check_random(&seed, 2))
            conversation_abandon(script.conversation, check_random(&seed, 2), OUTCOME_UNKNOWN, "x");
        else
            conversation_too_long(script.conversation, 1, false, SPAN("x"), SPAN("x"));
        break;
    case 9:
    case 10:
    case 11:
        decide_some(2);
        break;
    default:
        server(TEXT(RPC("'id':%d,%s"), id, some_answer()));
    }
}

static void converse(void)
{
    script_start((struct conversation_settings){.timeout = 10 * check_random(&seed, 2),
                                                .has_pins = check_random(&seed, 2),
                                                .only_listens = !check_random(&seed, 4),
                                                .ids_by_way = !check_random(&seed, 4)});
    script.on_message = on_message;
    memset(sent, 0, sizeof sent);
    sent_count = own_ids.count = grants.count = 0;
    client(some_request());
    for (int step = 0; step < STEPS && sent_count < STEPS - 1; step++)
        take_step();
    if (!check_random(&seed, 4))
        return; /* to be freed in whatever state it is in */

    for (int i = 0; i < 2; i++) {
        conversation_abandon(script.conversation, 0, OUTCOME_UNKNOWN, "x");
        decide_some(1);
    }
    for (int id = 0; id < sent_count; id++)
        if (sent[id].answers > 1 || (sent[id].answers == 0 && !sent[id].cancelled))
            FAIL("request %d had %d answers:\n%s", id, sent[id].answers, happened());
    pass_seconds(100000);
    CHECK(conversation_is_idle(script.conversation));
    CHECK_INT(conversation_held_bytes(script.conversation), 0);
}

TEST(only_what_is_allowed_passes_and_everything_ends_once)
{
    for (uint64_t run = 1; run <= 500; run++) {
        seed = run;
        converse();
    }
    script_end();
}
