#include "tests/conversation/script.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>

#include "mcp-proxy/json/value.h"

#define UNUSED __attribute__((unused))

struct script script;
static int64_t clock_seconds;

static void require(bool condition, const char *what, struct span text)
{
    if (condition)
        return;
    fprintf(stderr, "%s: %.*s\n", what, text.size < 2000 ? (int)text.size : 2000, text.data);
    abort();
}

static int depth_of(json_t *value)
{
    int deepest = 0;
    const char *key;
    size_t index;
    json_t *inner;
    json_object_foreach (value, key, inner) {
        int depth = depth_of(inner);
        deepest = depth > deepest ? depth : deepest;
    }
    json_array_foreach (value, index, inner) {
        int depth = depth_of(inner);
        deepest = depth > deepest ? depth : deepest;
    }
    return deepest + (json_is_object(value) || json_is_array(value));
}

static void require_record(struct span record)
{
    json_auto_t *parsed =
        json_loadb(record.data, record.size, JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, NULL);
    require(json_is_object(parsed) && depth_of(parsed) <= MAX_RECORD_DEPTH &&
                record.size <= MAX_RECORD_BYTES,
            "no record", record);
}

static void require_no_secret(struct json value)
{
    cleanup_buffer struct buffer scratch = {0};
    struct span bytes = json_bytes(value, &scratch);
    require(!memmem(bytes.data, bytes.size, SECRET, strlen(SECRET)), "a secret", value.text);
    for (struct json_entry entry = {0}; json_next(value, &entry);) {
        require_no_secret(entry.key);
        if (!json_is(entry.key, "id"))
            require_no_secret(entry.value);
    }
}

static void note_message(bool to_client, way_id way, struct span message)
{
    cleanup_document struct document document = {0};
    struct json root = document_read(&document, message);
    require(is_present(root) && !document.flaw && root.text.data == message.data &&
                root.text.size == message.size,
            "not one line of JSON", message);
    if (to_client)
        require_no_secret(root);
    buffer_add_string(&script.transcript, to_client ? "client" : "server");
    if (way != 1)
        buffer_printf(&script.transcript, "[%" PRId64 "]", way);
    buffer_printf(&script.transcript, " %.*s\n", SPAN_ARG(message));
    if (script.on_message)
        script.on_message(to_client, way, message);
}

static void to_server(void *context UNUSED, way_id way, struct span message)
{
    note_message(false, way, message);
}

static void to_client(void *context UNUSED, way_id way, struct span message)
{
    note_message(true, way, message);
}

static void remark(void *context UNUSED, struct span text)
{
    require(!memmem(text.data, text.size, SECRET, strlen(SECRET)), "a secret", text);
    buffer_printf(&script.transcript, "remark %.*s\n", SPAN_ARG(text));
}

static struct ticket *running_action(int64_t action)
{
    size_t index = action - FIRST_ACTION - 1;
    require(index < script.tickets.count && script.tickets.items[index].running,
            "an action that is not running", buffer_span(&script.transcript));
    return &script.tickets.items[index];
}

static void ask_call(void *context UNUSED, struct mcp_call *call)
{
    require_record(call->args);
    if (call->continues)
        running_action(call->continues);
    vec_push(&script.tickets, (struct ticket){.open = true,
                                              .faulty = *call->fault,
                                              .continues = call->continues,
                                              .method = arena_string(&script.arena, call->method),
                                              .tool = arena_string(&script.arena, call->tool),
                                              .args = arena_span(&script.arena, call->args)});
    call->ticket = script.tickets.count;
    buffer_printf(&script.transcript, "ask %" PRId64 " %s %s%s%.*s", call->ticket, call->method,
                  call->tool, *call->tool ? " " : "", SPAN_ARG(call->args));
    if (call->continues)
        buffer_printf(&script.transcript, " continues %" PRId64, call->continues);
    buffer_printf(&script.transcript, "%s%s\n", *call->fault ? " fault: " : "", call->fault);
}

static void ask_tools(void *context UNUSED, struct mcp_tools *tools)
{
    vec_push(&script.tickets,
             (struct ticket){.open = true, .about_tools = true, .tool_count = tools->count});
    tools->ticket = script.tickets.count;
    buffer_printf(&script.transcript, "tools %" PRId64, tools->ticket);
    for (size_t i = 0; i < tools->count; i++) {
        require_record(tools->items[i].definition);
        buffer_printf(&script.transcript, " %s=%.*s", tools->items[i].name,
                      SPAN_ARG(tools->items[i].definition));
    }
    buffer_add_char(&script.transcript, '\n');
}

static void take_outcome(void *context UNUSED, const struct net_outcome *outcome)
{
    running_action(outcome->action)->running = false;
    buffer_printf(&script.transcript, "end %" PRId64 " ", outcome->action);
    if (outcome->outcome != OUTCOME_EXITED) {
        buffer_add_string(&script.transcript,
                          outcome->outcome == OUTCOME_UNKNOWN ? "unknown\n" : "not started\n");
        return;
    }
    require_record(outcome->result);
    require_record(outcome->text);
    buffer_resize(&script.result, 0);
    buffer_resize(&script.text, 0);
    buffer_add(&script.result, outcome->result.data, outcome->result.size);
    buffer_add(&script.text, outcome->text.data, outcome->text.size);
    buffer_add_string(&script.transcript, outcome->ok ? "ok\n" : "failed\n");
}

static bool scrub(void *context UNUSED, struct span text, struct buffer *out)
{
    size_t size = strlen(SECRET), start = out->size;
    if (!memmem(text.data, text.size, SECRET, size))
        return false;
    buffer_add(out, text.data, text.size);
    for (char *at = out->data + start; (at = memmem(at, out->data + out->size - at, SECRET, size));)
        memset(at, '*', size);
    return true;
}

void script_start(struct conversation_settings settings)
{
    script_end();
    buffer_free(&script.transcript);
    buffer_free(&script.result);
    buffer_free(&script.text);
    free(script.tickets.items);
    arena_free(&script.arena);
    settings.server = "mock";
    script = (struct script){
        conversation_new((struct conversation_host){NULL, to_server, to_client, remark, ask_call,
                                                    ask_tools, take_outcome, scrub},
                         settings)};
}

void script_end(void)
{
    if (!script.conversation)
        return;
    conversation_free(take_pointer(&script.conversation));
    VEC_EACH (ticket, &script.tickets)
        if (ticket->open && ticket->continues)
            running_action(ticket->continues)->running = false;
    VEC_EACH (ticket, &script.tickets)
        require(!ticket->running, "an action with no outcome", buffer_span(&script.transcript));
}

static char *replaced(char *text, char old, char new)
{
    for (char *at = text; (at = strchr(at, old));)
        *at = new;
    return text;
}

const char *requoted(const char *text)
{
    return replaced(arena_string(&script.arena, text), '\'', '"');
}

void client_by(way_id way, const char *text)
{
    conversation_from_client(script.conversation, way, 7, span_of(requoted(text)), "");
}

void server_by(way_id way, const char *text)
{
    conversation_from_server(script.conversation, way, span_of(requoted(text)));
}

void decide(int64_t number, enum net_answer answer, const char *shown)
{
    require(number > 0 && (size_t)number <= script.tickets.count &&
                script.tickets.items[number - 1].open,
            "no such question", buffer_span(&script.transcript));
    struct ticket *ticket = &script.tickets.items[number - 1];
    char *bytes = arena_new(&script.arena, char, ticket->tool_count + 1);
    for (size_t i = 0; i < ticket->tool_count; i++)
        bytes[i] = !shown || shown[i] == '1';
    ticket->open = false;
    if (ticket->continues)
        running_action(ticket->continues)->running = answer == NET_ALLOWED;
    else
        ticket->running = answer == NET_ALLOWED && !ticket->about_tools;
    conversation_answer(script.conversation,
                        &(struct net_verdict){.ticket = number,
                                              .answer = answer,
                                              .action = ticket->continues ? ticket->continues
                                                                          : FIRST_ACTION + number,
                                              .retry_after = answer == NET_REFUSED ? 9 : 0,
                                              .message = answer == NET_ALLOWED ? "" : "no",
                                              .shown = {bytes, ticket->tool_count}});
}

void pass_seconds(int64_t seconds)
{
    conversation_tick(script.conversation, clock_seconds);
    conversation_tick(script.conversation, clock_seconds += seconds);
}

const char *happened(void)
{
    static const char version[] = "\"jsonrpc\":\"2.0\",";
    char *text = arena_new(&script.arena, char, script.transcript.size + 1), *end = text;
    for (struct span rest = buffer_span(&script.transcript); rest.size;) {
        if (span_skip(&rest, version))
            continue;
        *end++ = rest.data[0];
        rest = span_after(rest, 1);
    }
    buffer_resize(&script.transcript, 0);
    return replaced(text, '"', '\'');
}
