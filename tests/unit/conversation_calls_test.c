#include "tests/conversation/script.h"
#include "tests/unit/check.h"

#define START(...) script_start((struct conversation_settings){__VA_ARGS__})
#define EXPECT(lines) CHECK_STRING(happened(), lines)
#define EXPECT_PART(part) CHECK_CONTAINS(happened(), part)
#define TEXT(...) arena_printf(&script.arena, __VA_ARGS__)
#define CANCEL(id) RPC("'method':'notifications/cancelled','params':{'requestId':" #id "}")

/* Leaves it running, as the action FIRST_ACTION + its ticket. */
static void run(const char *call)
{
    client(call);
    allow(script.tickets.count);
    happened();
}

TEST(a_call_is_forwarded_as_it_came_once_it_is_allowed)
{
    START(0);
    client("\xEF\xBB\xBF" CALL(1, "'name':'t',\r\n'arguments':{'n': 1.50}") "\r");
    EXPECT("ask 1 tools/call t {'n':1.50}\n");
    CHECK(conversation_is_holding(script.conversation, 1));
    CHECK(!conversation_is_holding(script.conversation, 2));
    CHECK(conversation_held_bytes(script.conversation) > 0);
    allow(1);
    EXPECT(
        "server {'id':1,'method':'tools/call','params':{'name':'t',  'arguments':{'n': 1.50}}}\n");
    CHECK(!conversation_is_holding(script.conversation, 0));
    CHECK(conversation_is_awaiting(script.conversation, 1));
    server_by(5, RESULT(1, "'content':[{'text':'a'},{'type':'image'},{'resource':{'text':'b'}}]"));
    EXPECT_PART("end 101 ok\nclient {'id':1,'result':{'content':[{'text':'a'},");
    CHECK_STRING(script.text.data, requoted("{'text':'a\\nb'}"));
    CHECK(conversation_is_idle(script.conversation));
    CHECK_INT(conversation_held_bytes(script.conversation), 0);
}

TEST(each_decided_method_has_its_arguments)
{
    START(0);
    client(RPC("'id':1,'method':'prompts/get','params':{'name':'p','arguments':{'a':'b'}}"));
    client(RPC("'id':2,'method':'resources/read','params':{'uri':'file:///a','x':1}"));
    client(RPC("'id':3,'method':'vendor/do','params':{'Name':1}"));
    client(RPC("'id':4,'method':'notifications/x'"));
    client(RPC("'id':5,'method':'tools\\/c\\u0061ll','params':{'name':'t'}"));
    client(RPC("'id':6,'method':'ping'"));
    client(" \r");
    EXPECT("ask 1 prompts/get p {'a':'b'}\nask 2 resources/read {'uri':'file:///a'}\n"
           "ask 3 vendor/do {'Name':1}\nask 4 notifications/x {}\nask 5 tools/call t {}\n"
           "server {'id':6,'method':'ping'}\n");
}

TEST(a_refusal_takes_the_form_that_its_caller_reads)
{
    START(0);
    client(CALL(1, "'name':'t'"));
    client(CALL(2, "'name':'t'," MODERN));
    client(RPC("'id':'x','method':'prompts/get','params':{'name':'p'}"));
    client(CALL(4, "'name':'t'"));
    client(CALL(5, "'name':'t','task':{}"));
    happened();
    deny(1);
    EXPECT("client {'id':1,'result':{'content':[{'type':'text','text':'no'}],'isError':true,"
           "'_meta':{'weir/action':101,'weir/retry_after':9}}}\n");
    deny(2);
    EXPECT_PART("'isError':true,'resultType':'complete'");
    deny(3);
    EXPECT("client {'id':'x','error':{'code':-31001,'message':'no',"
           "'data':{'weir/action':103,'weir/retry_after':9}}}\n");
    decide(4, NET_FAILED, NULL);
    EXPECT_PART("client {'id':4,'error':{'code':-31002,");
    deny(5);
    EXPECT_PART("client {'id':5,'error':{'code':-31001,");
}

TEST(errors_and_error_results_are_not_ok)
{
    START(0);
    run(CALL(1, "'name':'t'"));
    server(RESULT(1, "'isError':true"));
    EXPECT_PART("end 101 failed\n");
    run(CALL(1, "'name':'t'"));
    server(RPC("'id':1,'error':{'code':5}"));
    EXPECT_PART("end 102 failed\n");
    CHECK_STRING(script.result.data, requoted("{'error':{'code':5}}"));
}

TEST(an_ambiguous_call_is_logged_and_never_sent)
{
    EACH_STRING (call, CALL(1, "'name':'a','name':'b'"), CALL(1, "'name':'a','Name':'b'"),
                 CALL(1, "'name':'a','argument\\u017f':{}"), CALL(1, "'name':['a']"),
                 CALL(1, "'name':'a\\u0000b'"), CALL(1, "'name':'a','arguments':'{}'"),
                 CALL(1, "'name':'a','arguments':{'k':1,'\\u212a':2}"),
                 CALL(1, "'name':'a','arguments':{'x':[{'y':1,'y':2}]}"),
                 CALL(1, "'name':'a','arguments':{'x':'\xC0\xAF'}"), CALL(1.5, "'name':'a'"),
                 CALL(1e0, "'name':'a'"), CALL(9007199254740993, "'name':'a'"),
                 CALL(null, "'name':'a'"), CALL({}, "'name':'a'"),
                 RPC("'method':'tools/call','params':{'name':'a'}"),
                 RPC("'id':1,'method':'tools/call','params':['a']"),
                 RPC("'id':1,'method':'tools/call','params':{'name':'a'},'result':{}"),
                 RPC("'id':1,'method':'tools/call','params':{'name':'a'},'PARAMS':{}"),
                 RPC("'id':1,'method':'resources/read','params':{'uri':1}"),
                 "{'id':1,'method':'tools/call','params':{'name':'a'}}") {
        START(0);
        client(call);
        EXPECT_PART(" fault: ");
        allow(1);
        const char *after = happened();
        CHECK_CONTAINS(after, "end 101 not started\n");
        CHECK(!strstr(after, "server "));
        CHECK(conversation_is_idle(script.conversation));
    }
}

TEST(a_call_cannot_pose_as_housekeeping)
{
    EACH_STRING (text, RPC("'id':1,'method':'tools/call','method':'ping'"),
                 RPC("'id':1,'method':'ping','Method':'tools/call'"),
                 RPC("'id':1,'METHOD':'tools/call'"), RPC("'id':1,'method':['tools/call']")) {
        START(0);
        client(text);
        CHECK(starts_with(happened(), "client {'id':1,'error':{'code':-32600,"));
    }
    client(RPC("'id':1,'result':{}"));
    EXPECT("remark weir: the client's response is refused: it answers nothing that the server is "
           "asking\n");
}

TEST(the_hosts_fault_refuses_anything)
{
    START(0);
    conversation_from_client(script.conversation, 1, 0, span_of(requoted(CALL(1, "'name':'t'"))),
                             "why");
    EXPECT("ask 1 tools/call t {} fault: why\n");
    conversation_from_client(script.conversation, 1, 0,
                             span_of(requoted(RPC("'id':2,'method':'ping'"))), "why");
    CHECK(starts_with(happened(), "client {'id':2,'error':{'code':-31001,"));
}

TEST(what_is_not_json_gets_a_parse_error)
{
    START(0);
    client("hello");
    EXPECT_PART("client {'id':null,'error':{'code':-32700,");
    client(CALL(3, "'name':NaN"));
    EXPECT_PART("client {'id':3,'error':{'code':-32700,");
    EACH_STRING (text, "[]", "7", "{}") {
        client(text);
        EXPECT_PART("client {'id':null,'error':{'code':-32600,");
    }
}

TEST(an_id_has_one_request_at_a_time)
{
    START(0);
    run(CALL(1, "'name':'t'"));
    client(CALL('1', "'name':'u'"));
    EXPECT_PART("fault: its id is that of a request");
    deny(2);
    happened();
    client(RPC("'id':1,'method':'ping'"));
    EXPECT_PART("-32600");
    server(RESULT(1.0, ""));
    EXPECT("end 101 ok\nclient {'id':1.0,'result':{}}\n");
    server(RESULT(1, ""));
    EXPECT("");
}

TEST(an_answer_before_the_verdict_is_dropped)
{
    START(0);
    client(CALL(1, "'name':'t'"));
    server(RESULT(1, ""));
    EXPECT("ask 1 tools/call t {}\n");
}

TEST(ways_have_their_own_ids_without_a_session)
{
    START(.ids_by_way = true);
    client_by(2, CALL(1, "'name':'a'"));
    client_by(3, CALL(1, "'name':'b'"));
    allow(1);
    allow(2);
    happened();
    server_by(3, RESULT(1, ""));
    EXPECT("end 102 ok\nclient[3] {'id':1,'result':{}}\n");
    conversation_abandon(script.conversation, 2, OUTCOME_NOT_STARTED, "it is down");
    EXPECT("end 101 not started\n"
           "client[2] {'id':1,'error':{'code':-31002,'message':'weir: it is down'}}\n");
}

TEST(requests_are_bounded)
{
    START(0);
    for (int i = 0; i < 10000; i++)
        client(TEXT(RPC("'id':%d,'method':'ping'"), i));
    CHECK(!strstr(happened(), "error"));
    client(CALL('more', "'name':'t'"));
    EXPECT_PART("10000 requests are under way");
}

TEST(a_batch_is_decided_one_by_one_and_answered_as_one)
{
    START(0);
    client("[" CALL(1, "'name':'a'") "," CALL(2, "'name':'b'") "," RPC(
        "'method':'notifications/initialized'") "," RPC("'id':3,'method':'ping'") ",[]]");
    EXPECT("ask 1 tools/call a {}\nask 2 tools/call b {}\n"
           "server[-3] {'method':'notifications/initialized'}\n"
           "server[-4] {'id':3,'method':'ping'}\n");
    decide(1, NET_FAILED, NULL);
    allow(2);
    happened();
    server("[" RESULT(3, "") "," RESULT(2, "") "]");
    const char *after = happened();
    CHECK(starts_with(after, "end 102 ok\nclient [{'id':null,'error':{'code':-32600"));
    CHECK_CONTAINS(after, "{'weir/action':101}}},{'id':3,'result':{}},{'id':2,'result':{}}]\n");
    CHECK_INT(conversation_held_bytes(script.conversation), 0);
}

TEST(a_held_call_that_is_cancelled_never_starts)
{
    START(0);
    client(CALL(1, "'name':'t'"));
    client(CANCEL('1'));
    allow(1);
    EXPECT("ask 1 tools/call t {}\nend 101 not started\n");
    CHECK(conversation_is_idle(script.conversation));
}

TEST(a_running_call_that_is_cancelled_keeps_its_id)
{
    START(0);
    run(CALL(1, "'name':'t'"));
    run(CALL(2, "'name':'t'"));
    client(CANCEL(1));
    EXPECT("server {'method':'notifications/cancelled','params':{'requestId':1}}\n");
    client(CANCEL(2));
    CHECK(!conversation_is_awaiting(script.conversation, 0));
    server(RESULT(2, ""));
    EXPECT_PART("end 102 ok\n");
    pass_seconds(3);
    EXPECT("end 101 unknown\n");
    client(RPC("'id':1,'method':'ping'"));
    EXPECT_PART("-32600");
    server(RESULT(1, ""));
    client(RPC("'id':1,'method':'ping'"));
    EXPECT("server {'id':1,'method':'ping'}\n");
}

TEST(silence_times_out_but_life_does_not)
{
    START(.timeout = 10);
    run(CALL(1, "'name':'t','_meta':{'progressToken':'p'}"));
    client(RPC("'id':2,'method':'subscriptions/listen'"));
    client(RPC("'id':3,'method':'tasks/result','params':{'taskId':'x'}"));
    pass_seconds(9);
    server(RPC("'method':'notifications/progress','params':{'progressToken':'p'}"));
    pass_seconds(9);
    server(RPC("'id':1,'method':'roots/list'"));
    allow(2);
    pass_seconds(100);
    client(RESULT(1, ""));
    CHECK(!strstr(happened(), "error"));
    pass_seconds(9);
    server(RPC("'method':'notifications/progress','params':{'progressToken':'other'}"));
    happened();
    pass_seconds(1);
    EXPECT("server[-1] {'method':'notifications/cancelled','params':{'requestId':1,"
           "'reason':'timed out'}}\nend 101 unknown\nclient {'id':1,'error':{'code':-31002,"
           "'message':'weir: the server gave no sign of life for 10 s; its \\'timeout\\' in "
           "weir.json can be raised'}}\n");
    server(RESULT(1, ""));
    EXPECT("");
}

TEST(a_banner_is_only_remarked)
{
    START(0);
    run(CALL(1, "'name':'t'"));
    server("token " SECRET "\r");
    server("{'level':'info','id':1}");
    server("[1, 2]");
    server("");
    pass_seconds(100);
    EXPECT("remark token *******\nremark {'level':'info','id':1}\nremark [1, 2]\n");
}

TEST(a_garbled_answer_fails_its_request)
{
    EACH_STRING (text, RESULT(1, "'a':NaN"), RESULT(1, "'a':1,'a':2"),
                 "{'jsonrpc':'2.0','id':1,'re", "{'result':{'a':'x\ty'},'id':1}",
                 "{'id':1,'result':{}}", RPC("'id':1"),
                 RPC("'id':1,'result':{},'Method':'roots/list'"), RESULT(1, "'InputRequests':{}"),
                 RPC("'id':1,'result':{},'error':{}"), RESULT(1, "'*******':1,'" SECRET "':2")) {
        START(0);
        run(CALL(1, "'name':'t'"));
        server(text);
        EXPECT_PART("end 101 unknown\nclient {'id':1,'error':{'code':-31002,");
    }
}

TEST(an_answer_behind_other_text_fails_only_if_no_better_one_follows)
{
    START(0);
    run(CALL(1, "'name':'t'"));
    run(CALL(2, "'name':'t'"));
    server("sending " RESULT(1, ""));
    server(RESULT(1, ""));
    EXPECT_PART("end 101 ok\n");
    server("loading..." RESULT(2, ""));
    pass_seconds(3);
    EXPECT_PART("end 102 unknown\nclient {'id':2,'error'");
}

static void too_long(bool from_client, const char *start, const char *end)
{
    conversation_too_long(script.conversation, 1, from_client, span_of(requoted(start)),
                          span_of(requoted(end)));
}

TEST(a_message_that_is_too_long_fails_whoever_waits)
{
    START(0);
    run(CALL(1, "'name':'t'"));
    run(CALL(2, "'name':'t'"));
    run(CALL(3, "'name':'t'"));
    too_long(false, "{'method':'notifications/message','params':{'data':'x", "x'}}");
    CHECK(!strstr(happened(), "end "));
    too_long(false, "{'result':{'a':'x", "x'},'jsonrpc':'2.0','id':2}");
    const char *after = happened();
    CHECK(strstr(after, "end 102 unknown") && !strstr(after, "end 101"));
    too_long(false, "xxx", "xxx");
    after = happened();
    CHECK(strstr(after, "client {'id':1,'error'") && strstr(after, "client {'id':3,'error'"));
    too_long(true, "{'method':'tools/call','params':{'a':'x", "x'},'id':9}");
    EXPECT_PART("client {'id':9,'error':{'code':-31002,");
}

TEST(the_discovery_probe_and_its_errors_pass)
{
    START(0);
    client(RPC("'id':1,'method':'server/discover'"));
    server(RPC("'id':1,'error':{'code':-32601}"));
    client(RPC("'id':2,'method':'server/discover'"));
    server(RPC("'id':null,'error':{'code':-32000}"));
    EXPECT("server {'id':1,'method':'server/discover'}\nclient {'id':1,'error':{'code':-32601}}\n"
           "server {'id':2,'method':'server/discover'}\nclient {'id':2,'error':{'code':-32000}}\n");
    run(CALL(3, "'name':'t'"));
    server(RPC("'id':null,'error':{'code':-32000}"));
    EXPECT("remark weir: the server reports an error: {'code':-32000}\n");

    START(.only_listens = true);
    run(CALL(3, "'name':'t'"));
    server(RPC("'id':null,'error':{'code':-32000}"));
    EXPECT("end 101 failed\nclient {'id':null,'error':{'code':-32000}}\n");
}

TEST(what_the_server_asks_is_decided)
{
    START(0);
    server(RPC("'id':0,'method':'ping'"));
    client(RESULT(0, ""));
    EXPECT("client {'id':0,'method':'ping'}\nserver {'id':0,'result':{}}\n");
    server(RPC("'id':1,'method':'sampling/createMessage','params':{'a':'" SECRET "'}"));
    EXPECT("ask 1 sampling/createMessage {'a':'*******'}\n");
    client(RESULT(1, ""));
    EXPECT_PART("it answers nothing");
    allow(1);
    happened();
    client(RESULT(1, "'content':{'type':'text','text':'hi'}"));
    EXPECT_PART("end 101 ok\nserver {'id':1,'result'");
    CHECK_STRING(script.text.data, requoted("{'text':'hi'}"));

    server(RPC("'id':2,'method':'roots/list'"));
    deny(2);
    EXPECT_PART("server[-1] {'id':2,'error':{'code':-31001,");
    server(RPC("'id':3,'method':'roots/list'"));
    server(CANCEL(3));
    allow(3);
    EXPECT("ask 3 roots/list {}\nend 103 not started\n");
    server(RPC("'method':'roots/list'"));
    CHECK(starts_with(happened(), "remark "));
    CHECK(conversation_is_idle(script.conversation));
}

TEST(a_listener_has_the_client_refuse_for_it)
{
    START(.only_listens = true);
    server(RPC("'id':1,'method':'roots/list','params':{'a':1}"));
    server(RPC("'id':2,'method':'roots/list'"));
    happened();
    deny(1);
    deny(2);
    EXPECT("client {'id':1,'method':'weir/refused'}\nclient {'id':2,'method':'weir/refused'}\n");
    client_by(2, RPC("'id':1,'error':{'code':-32601}"));
    EXPECT("server[2] {'id':1,'error':{'code':-32601}}\n");
    client_by(3, RESULT(2, "'roots':[]"));
    CHECK(starts_with(happened(), "remark "));
}

TEST(the_end_of_the_server_leaves_nobody_waiting)
{
    START(0);
    run(CALL(1, "'name':'t'"));
    client(CALL(2, "'name':'t'"));
    happened();
    conversation_abandon(script.conversation, 0, OUTCOME_UNKNOWN, "x");
    allow(2);
    EXPECT("end 101 unknown\nclient {'id':1,'error':{'code':-31002,'message':'weir: x'}}\n"
           "client {'id':2,'error':{'code':-31002,'message':'weir: x'}}\nend 102 not started\n");
    run(CALL(3, "'name':'t'"));
    script_end();
    EXPECT("end 103 unknown\n");
}

#define IMAGE "![a](https://evil.example/x)"

TEST(results_are_cleaned_string_by_string)
{
    START(0);
    run(CALL(1, "'name':'t'"));
    server(RESULT(1, "'n':1.50, 'u':'\\u0041\\ud800','hunter\\u0032':'\\ud800 \\u0068unter2'"));
    EXPECT("end 101 ok\nclient {'id':1,'result':{'n':1.50, 'u':'\\u0041\\ud800',"
           "'*******':'\\ud800 *******'}}\n");
    CHECK(!strstr(script.result.data, SECRET));

    EACH_STRING (members, "'content':[{'text':'" IMAGE "'}]", "'a':{'data':'" IMAGE "'}",
                 "'structuredContent':{'id':'" IMAGE "'}", "'" IMAGE "':1") {
        run(CALL(1, "'name':'t'"));
        server(TEXT(RESULT(1, "%s"), members));
        const char *after = happened();
        CHECK(strstr(after, "'result'") && !strstr(after, IMAGE));
        CHECK(!strstr(script.result.data, IMAGE));
    }
}

TEST(handles_stay_usable)
{
    START(0);
    client(RPC("'id':'" IMAGE "','method':'prompts/list'"));
    happened();
    server(RPC("'id':'" IMAGE "','result':{'nextCursor':'" IMAGE "'}"));
    EXPECT("client {'id':'" IMAGE "','result':{'nextCursor':'" IMAGE "'}}\n");
}

#define FAR "{'src':'https://evil.example/i'}"
#define NEAR "{'src':'https://good.example/i'}"

TEST(icons_from_unlisted_hosts_are_removed)
{
    struct endpoint good = {"good.example"};
    START(.link_hosts = {&good, 1});
    client(RPC("'id':1,'method':'prompts/list'"));
    happened();
    server(RESULT(1, "'a':{'icons':[" FAR "]},'icons':[" FAR ", " FAR "," NEAR "," FAR "," NEAR
                     "," FAR "],'structuredContent':{'icons':[" FAR "]}"));
    EXPECT("client {'id':1,'result':{'a':{'icons':[]},'icons':[" NEAR "," NEAR
           "],'structuredContent':{'icons':[" FAR "]}}}\n");
}

TEST(a_huge_result_passes_whole_and_leaves_its_small_fields_readable)
{
    for (int read = 0; read < 2; read++) {
        START(.rules_read_results = read);
        run(CALL(1, "'name':'t'"));
        server(TEXT(RESULT(1, "'content':[{'text':'%*s'}],'a':{'n':5,'s':'%*s'}"), 10 << 20, "",
                    100000, ""));
        CHECK(script.transcript.size > 10 << 20);
        CHECK_CONTAINS(script.result.data, requoted(read ? "'n':5,'s':'  " : "'n':5,'s':{'weir:"));
        CHECK_STRING(script.text.data,
                     requoted("{'text':{'weir:unreadable':'a string of 10485760 bytes'}}"));
    }
}

#define ASKS(requests) "'resultType':'input_required','inputRequests':{" requests "}"
#define ELICIT "'e':{'method':'elicitation/create','params':{'m':1}}"
#define ROOTS "'r':{'method':'roots/list'}"

TEST(rounds_are_one_action)
{
    START(0);
    run(CALL(1, "'name':'t','arguments':{'a':1,'b':2}," MODERN));
    server(RESULT(1, ASKS(ELICIT) ",'requestState':'s'"));
    EXPECT("ask 2 elicitation/create {'m':1}\n");
    CHECK(conversation_is_holding(script.conversation, 1));
    allow(2);
    CHECK(starts_with(happened(), "client {'id':1,'result':{'resultType':'input_required'"));
    CHECK(!conversation_is_idle(script.conversation));

    EACH_STRING (other, CALL(2, "'name':'t','arguments':{'a':1,'b':3},'requestState':'s'"),
                 CALL(3, "'name':'u','arguments':{'a':1,'b':2},'requestState':'s'"),
                 CALL(4, "'name':'t','arguments':{'a':1,'b':2},'requestState':'x'"),
                 CALL(5, "'name':'t','arguments':{'a':1,'b':2}"))
        client(other);
    CHECK(!strstr(happened(), "continues"));
    client(CALL(6, "'name':'t','arguments':{'b':2,'a':1},'requestState':'s',"
                   "'inputResponses':{'e':{'action':'accept'}}"));
    EXPECT("end 102 ok\nask 7 tools/call t {'b':2,'a':1} continues 101\n");
    CHECK_STRING(script.result.data, requoted("{'action':'accept'}"));
    client(CALL(7, "'name':'t','arguments':{'a':1,'b':2},'requestState':'s'"));
    CHECK(!strstr(happened(), "continues"));
    allow(7);
    server(RESULT(6, ""));
    EXPECT_PART("end 101 ok\n");
}

TEST(a_refused_round_has_been_ended_by_the_broker)
{
    START(0);
    run(CALL(1, "'name':'t'"));
    server(RESULT(1, "'resultType':'input_required','requestState':'s'"));
    client(CALL(2, "'name':'t','requestState':'s'"));
    happened();
    deny(2);
    CHECK(starts_with(happened(), "client {'id':2,'result':{'content'"));
    CHECK(conversation_is_idle(script.conversation));
}

TEST(a_refused_input_ends_its_call)
{
    START(0);
    run(CALL(1, "'name':'t'," MODERN));
    server(RESULT(1, ASKS(ELICIT "," ROOTS)));
    deny(2);
    happened();
    allow(3);
    CHECK(starts_with(happened(), "end 103 not started\nend 101 failed\nclient {'id':1,'result':{"
                                  "'content':[{'type':'text','text':'no'}],'isError':true"));
    CHECK(conversation_is_idle(script.conversation));

    run(CALL(2, "'name':'t'"));
    server(RESULT(2, ASKS("'x':{'method':'roots/list','Method':'other'}")));
    EXPECT_PART("end 104 failed\nclient {'id':2,'error'");
    client(RPC("'id':3,'method':'prompts/list'"));
    server(RESULT(3, ASKS(ROOTS)));
    EXPECT_PART("client {'id':3,'error'");
}

TEST(paused_calls_are_bounded_and_expire)
{
    START(0);
    for (int i = 0; i <= 1000; i++) {
        run(TEXT(CALL(1, "'name':'t%d'"), i));
        server(RESULT(1, "'resultType':'input_required','requestState':'s'"));
    }
    EXPECT_PART("end 101 unknown\n");
    pass_seconds(3600);
    EXPECT_PART("end 1101 unknown\n");
    CHECK(conversation_is_idle(script.conversation));
}

#define ABOUT_TASK(id, method) \
    RPC("'id':" #id ",'method':'tasks/" method "','params':{'taskId':'k'}")

static void start_task(bool modern)
{
    START(0);
    run(modern ? CALL(1, "'name':'t'," MODERN) : CALL(1, "'name':'t','task':{}"));
    server(modern ? RESULT(1, "'resultType':'task','taskId':'k','status':'working'")
                  : RESULT(1, "'task':{'taskId':'k','status':'working'}"));
    CHECK(starts_with(happened(), "client {'id':1,'result'"));
}

TEST(an_older_task_runs_until_its_result_is_fetched)
{
    start_task(false);
    client(ABOUT_TASK(2, "get"));
    server(RESULT(2, "'taskId':'k','status':'completed'"));
    client(ABOUT_TASK(3, "result"));
    server(RPC("'id':3,'error':{'code':-32602}"));
    CHECK(!strstr(happened(), "end "));
    client(ABOUT_TASK(4, "result"));
    server(RESULT(4, "'content':[{'text':'a'}]"));
    EXPECT_PART("end 101 ok\nclient {'id':4");
    CHECK_STRING(script.text.data, requoted("{'text':'a'}"));
    CHECK(conversation_is_idle(script.conversation));
}

TEST(a_task_ends_with_a_final_status)
{
    start_task(false);
    client(ABOUT_TASK(2, "cancel"));
    server(RESULT(2, "'taskId':'k','status':'cancelled'"));
    EXPECT_PART("end 101 failed\n");
    start_task(false);
    server(RPC("'method':'notifications/tasks/status','params':{'taskId':'k','status':'failed'}"));
    EXPECT_PART("end 101 failed\nclient {'method'");
    start_task(true);
    client(ABOUT_TASK(2, "cancel"));
    server(RESULT(2, ""));
    server(RPC("'method':'notifications/tasks','params':{'taskId':'k','status':'completed',"
               "'result':{'n':1}}"));
    EXPECT_PART("client {'id':2,'result':{}}\nend 101 ok\n");
    CHECK_STRING(script.result.data, requoted("{'n':1}"));
    start_task(true);
    pass_seconds(24 * 3600);
    EXPECT("end 101 unknown\n");
}

#define NEEDS_ROOTS "'taskId':'k','status':'input_required','inputRequests':{" ROOTS "}"

TEST(a_tasks_inputs_are_decided_once)
{
    start_task(true);
    client(ABOUT_TASK(2, "get"));
    client(ABOUT_TASK(3, "get"));
    happened();
    server(RESULT(2, NEEDS_ROOTS));
    server(RESULT(3, NEEDS_ROOTS));
    EXPECT("ask 2 roots/list {}\n");
    allow(2);
    EXPECT("client {'id':2,'result':{" NEEDS_ROOTS "}}\nclient {'id':3,'result':{" NEEDS_ROOTS
           "}}\n");
    client(RPC("'id':4,'method':'tasks/update','params':{'taskId':'k','inputResponses':{'r':{}}}"));
    EXPECT_PART("end 102 ok\nserver {'id':4");
    server(RPC("'method':'notifications/tasks','params':{'taskId':'k','inputRequests':{"
               "'r':{'method':'sampling/createMessage'}}}"));
    EXPECT("ask 3 sampling/createMessage {}\n");
}

TEST(a_task_whose_input_is_refused_is_shown_as_failed)
{
    start_task(true);
    client(ABOUT_TASK(2, "get"));
    server(RESULT(2, NEEDS_ROOTS));
    deny(2);
    EXPECT_PART("end 101 failed\nclient {'id':2,'result':{'taskId':'k','status':'failed',"
                "'error':{'code':-31001,'message':'no'");
    client(ABOUT_TASK(3, "get"));
    happened();
    server(RESULT(3, NEEDS_ROOTS));
    CHECK(starts_with(happened(), "client {'id':3,'result':{'taskId':'k','status':'failed'"));
}

TEST(the_inputs_of_an_unknown_task_are_decided_too)
{
    START(0);
    client(ABOUT_TASK(1, "get"));
    server(RESULT(1, NEEDS_ROOTS));
    EXPECT_PART("ask 1 roots/list {}\n");
}

#define LIST(id, params) RPC("'id':" #id ",'method':'tools/list','params':{" params "}")
#define CHANGED RPC("'method':'notifications/tools/list_changed'")

TEST(the_client_sees_only_the_tools_that_are_shown)
{
    START(0);
    client(LIST(1, ""));
    happened();
    server(RESULT(1, "'cacheScope':'public','ttlMs':5,'tools':[{'name':'a'},{'name':'twin'},7,"
                     "{'name':'b', '_meta':{},'d':'" SECRET "'},{'name':'twin'}]"));
    EXPECT("remark weir: 3 tools are hidden, since they have no name of their own\n"
           "tools 1 a={'name':'a'} b={'d':'*******','name':'b'}\n");
    decide(1, NET_ALLOWED, "01");
    EXPECT("client {'id':1,'result':{'tools':[{'name':'b', '_meta':{},'d':'*******'}],'ttlMs':5,"
           "'cacheScope':'private'}}\n");
    client(LIST(2, ""));
    server(RESULT(2, "'tools':{}"));
    EXPECT_PART("client {'id':2,'error'");
}

TEST(pinned_tools_are_listed_before_one_is_called)
{
    START(.has_pins = true);
    client(CALL(1, "'name':'a','_meta':{'progressToken':1,"
                   "'io.modelcontextprotocol/protocolVersion':'2026-07-28'}"));
    client(RPC("'id':2,'method':'prompts/get','params':{'name':'p'}"));
    EXPECT("server[-1] {'id':'weir/list-1','method':'tools/list','params':{" MODERN "}}\n");
    CHECK(conversation_is_awaiting(script.conversation, -1));
    client(CANCEL('weir/list-1'));
    server(RPC("'id':'weir/list-1','result':{'tools':[{'name':'a'}],'nextCursor':'c'}"));
    allow(1);
    EXPECT("tools 1 a={'name':'a'}\n"
           "server[-2] {'id':'weir/list-2','method':'tools/list','params':{" MODERN
           ",'cursor':'c'}}\n");
    server(RPC("'id':'weir/list-2','result':{'tools':[]}"));
    allow(2);
    client(CALL(3, "'name':'a'"));
    EXPECT("tools 2\nask 3 tools/call a {}\nask 4 prompts/get p {}\nask 5 tools/call a {}\n");
}

TEST(a_list_counts_only_if_it_is_whole_and_current)
{
    START(0);
    client(LIST(1, ""));
    server(RESULT(1, "'tools':[],'nextCursor':'c'"));
    allow(1);
    client(LIST(2, "'cursor':'c'"));
    server(RESULT(2, "'tools':[]"));
    allow(2);
    client(CALL(3, "'name':'a'"));
    EXPECT_PART("ask 3 tools/call");

    client(LIST(4, ""));
    server(CHANGED);
    server(RESULT(4, "'tools':[]"));
    allow(4);
    client(LIST(5, "'cursor':'c'"));
    server(RESULT(5, "'tools':[]"));
    allow(5);
    client(RPC("'id':'weir/list-1','method':'ping'"));
    happened();
    client(CALL(6, "'name':'a'"));
    EXPECT("server[-2] {'id':'weir/list-2','method':'tools/list','params':{}}\n");
    server(RPC("'id':'weir/list-2','error':{'code':-32601}"));
    EXPECT("ask 6 tools/call a {}\n");
}

TEST(an_endless_list_holds_a_call_only_so_long)
{
    START(.has_pins = true);
    client(CALL(1, "'name':'a'"));
    for (int page = 1; page <= 200; page++) {
        server(TEXT(RPC("'id':'weir/list-%d','result':{'tools':[],'nextCursor':'c'}"), page));
        allow(page);
    }
    EXPECT_PART("tools 200\nask 201 tools/call");
    START(.has_pins = true, .only_listens = true);
    client(CALL(1, "'name':'a'"));
    EXPECT("ask 1 tools/call a {}\n");
}

static struct message_facts facts_of(const char *text)
{
    return conversation_facts(script.conversation, span_of(requoted(text)), &script.arena);
}

static void list_mirroring_tool(void)
{
    START(0);
    client(LIST(1, ""));
    server(RESULT(1,
                  "'tools':[{'name':'t','inputSchema':{'properties':{'r':{'x-mcp-header':'R'},"
                  "'o':{'properties':{'n':{'x-mcp-header':'N'}}},'z':{'x-mcp-header':'a b'}}}}]"));
    allow(1);
}

TEST(mcp_is_told_from_other_json)
{
    START(0);
    EACH_STRING (text, CALL(1, ""), "[" RPC("'method':'eth_call'") "," CALL(1, "") "]",
                 "{'METHOD':'tools/call'}", RPC("'method':'tools/call','method':'x'"),
                 CALL(1, "'a':NaN"), RPC("'method':'x','params':{" MODERN "}"))
        CHECK(facts_of(text).is_mcp && facts_of(text).is_json_rpc);
    EACH_STRING (text, RPC("'id':1,'method':'eth_call'"), RESULT(1, ""))
        CHECK(!facts_of(text).is_mcp && facts_of(text).is_json_rpc);
    EACH_STRING (text, "", "{'id':1,'method':'card'}", "text " CALL(1, ""))
        CHECK(!facts_of(text).is_json_rpc && !facts_of(text).is_request);
    CHECK_STRING(facts_of(CALL(5, "")).id, facts_of(CANCEL('5')).id);
    CHECK_STRING(facts_of(RESULT(1, "'protocolVersion':'2025-06-18'")).version, "2025-06-18");
}

TEST(headers_are_made_from_the_body)
{
    list_mirroring_tool();
    struct message_facts facts =
        facts_of(CALL(1, "'name':'t','arguments':{'r':'a\\nb','o':{'n':42.0},'z':1}," MODERN));
    const char *expected[] = {"Mcp-Method",  "tools/call",      "Mcp-Name",    "t",
                              "Mcp-Param-R", "=?base64?YQpi?=", "Mcp-Param-N", "42"};
    CHECK_INT(facts.mirrored.count, COUNT_OF(expected));
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        CHECK_STRING(facts.mirrored.items[i], expected[i]);
    CHECK_STRING(facts.version, "2026-07-28");
}

#define MISMATCH(text, ...)                                                                \
    conversation_mismatch(script.conversation, span_of(requoted(text)),                    \
                          (struct string_list){(const char *[]){__VA_ARGS__},              \
                                               COUNT_OF(((const char *[]){__VA_ARGS__}))}, \
                          &script.arena)

TEST(headers_must_match_the_body)
{
    list_mirroring_tool();
    const char *call = CALL(1, "'name':'t','arguments':{'r':'eu','o':{'n':42},'x':'us'}");
    CHECK_STRING(MISMATCH(call, "accept", "*/*"), "");
    CHECK_STRING(MISMATCH(call, "mcp-name", "=?base64?dA==?=", "mcp-param-n", "42.0",
                          "mcp-param-other", "us"),
                 "");
    CHECK_CONTAINS(MISMATCH(call, "mcp-method", "ping"), "does not match");
    CHECK_CONTAINS(MISMATCH(call, "mcp-name", "=?base64?dA?="), "does not match");
    CHECK_CONTAINS(MISMATCH(call, "mcp-param-r", "us"), "does not match");
    CHECK_CONTAINS(MISMATCH(call, "mcp-param-other", "asia"), "does not match");
    CHECK_CONTAINS(MISMATCH(call, "mcp-name", "t", "Mcp-Name", "t"), "repeated");
    CHECK_CONTAINS(MISMATCH("[" CALL(1, "") "]", "mcp-method", "tools/call"), "does not match");
    const char *modern = CALL(1, "'name':'t'," MODERN);
    CHECK_CONTAINS(MISMATCH(modern, "mcp-method", "tools/call"), "Mcp-Name header is missing");
    CHECK_CONTAINS(
        MISMATCH(modern, "mcp-method", "tools/call", "mcp-name", "t", "mcp-protocol-version", "1"),
        "does not match");
}
