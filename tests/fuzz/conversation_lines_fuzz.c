/* The input is a byte of settings, then lines, each with a first byte that says what to do with the
 * rest. The script aborts on what must never happen. */
#include "tests/conversation/script.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A line is put in the place of the @, so that most inputs get past the envelope. */
static const char *const frames[] = {
    "@",
    RPC("@"),
    CALL(1, "'name':'t','arguments':{@}"),
    CALL(2, "'name':'t'@"),
    "[" CALL(3, "'name':'t'") "," RPC("'id':4,'method':'ping'") "@]",
    RPC("'id':1,'method':'tools/list'@"),
    RPC("'id':2,'method':'tasks/get','params':{'taskId':'k'@}"),
    RPC("'method':'notifications/cancelled','params':{'requestId':1@}"),
    RPC("'method':'notifications/tasks','params':{'taskId':'k','inputRequests':{@}}"),
    RESULT(1, "@"),
    RESULT(1, "'tools':[{'name':'t','inputSchema':{'properties':{'a':{'x-mcp-header':'A'}@}}}]"),
    RESULT(1, "'content':[{'text':'" SECRET "@'}]"),
    RESULT(1, "'icons':[{'src':'https://a.example'}@]"),
    RESULT(2, "'inputRequests':{'r':{'method':'roots/list'@}}"),
    RESULT(2, "'resultType':'task','taskId':'k'@"),
    RESULT('weir/list-1', "'tools':[@]"),
};

static void check_headers(struct span text)
{
    struct message_facts facts = conversation_facts(script.conversation, text, &script.arena);
    for (size_t i = 0; i < facts.mirrored.count; i++)
        if (strpbrk(facts.mirrored.items[i], "\r\n"))
            abort();
    conversation_mismatch(script.conversation, text, facts.mirrored, &script.arena);
}

static void take_line(unsigned char what, struct span line)
{
    cleanup_buffer struct buffer framed = {0};
    struct span after = span_of(requoted(frames[what % COUNT_OF(frames)])), before;
    span_cut(&after, '@', &before);
    buffer_add(&framed, before.data, before.size);
    buffer_add(&framed, line.data, line.size);
    buffer_add(&framed, after.data, after.size);
    struct span text = buffer_span(&framed);
    switch (what >> 4) {
    case 0 ... 4:
        check_headers(text);
        conversation_from_client(script.conversation, 1, 0, text, "");
        break;
    case 5 ... 9:
        conversation_from_server(script.conversation, 1, text);
        break;
    case 10:
        conversation_too_long(script.conversation, 1, line.size & 1, text, text);
        break;
    case 11:
        pass_seconds(1 << what % 16);
        break;
    case 12:
        conversation_abandon(script.conversation, what & 1, OUTCOME_UNKNOWN, "gone");
        break;
    default:
        for (size_t i = 0; i < script.tickets.count; i++)
            if (script.tickets.items[i].open)
                decide(i + 1, what >> i % 4 & 1 ? NET_ALLOWED : NET_REFUSED, NULL);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    script_start((struct conversation_settings){.timeout = data[0] & 0x30,
                                                .rules_read_results = data[0] & 1,
                                                .has_pins = data[0] & 2,
                                                .only_listens = data[0] & 4,
                                                .ids_by_way = data[0] & 8});
    for (struct span rest = {(const char *)data + 1, size - 1}, line; rest.size;) {
        span_cut(&rest, '\n', &line);
        if (line.size)
            take_line(line.data[0], span_after(line, 1));
    }
    script_end();
    return 0;
}
