#include "mcp-proxy/envelope.h"

#include <inttypes.h>

#include "mcp-proxy/json/fold.h"

static const struct {
    const char *name;
    enum method method;
} methods[] = {
    {"tools/call", METHOD_CALL_TOOL},
    {"prompts/get", METHOD_GET_PROMPT},
    {"resources/read", METHOD_READ_RESOURCE},
    {"initialize", METHOD_INITIALIZE},
    {"server/discover", METHOD_DISCOVER},
    {"ping", METHOD_PING},
    {"tools/list", METHOD_LIST_TOOLS},
    {"subscriptions/listen", METHOD_LISTEN},
    {"tasks/get", METHOD_GET_TASK},
    {"tasks/result", METHOD_TASK_RESULT},
    {"tasks/update", METHOD_UPDATE_TASK},
    {"tasks/cancel", METHOD_CANCEL_TASK},
    {"tasks/list", METHOD_HOUSEKEEPING},
    {"prompts/list", METHOD_HOUSEKEEPING},
    {"resources/list", METHOD_HOUSEKEEPING},
    {"resources/templates/list", METHOD_HOUSEKEEPING},
    {"resources/subscribe", METHOD_HOUSEKEEPING},
    {"resources/unsubscribe", METHOD_HOUSEKEEPING},
    {"completion/complete", METHOD_HOUSEKEEPING},
    {"logging/setLevel", METHOD_HOUSEKEEPING},
    {"notifications/cancelled", METHOD_CANCELLED},
    {"notifications/progress", METHOD_PROGRESS},
    {"notifications/tools/list_changed", METHOD_TOOLS_CHANGED},
    {"notifications/tasks", METHOD_TASK_STATUS},
    {"notifications/tasks/status", METHOD_TASK_STATUS},
    {"sampling/createMessage", METHOD_FOR_CLIENT},
    {"elicitation/create", METHOD_FOR_CLIENT},
    {"roots/list", METHOD_FOR_CLIENT},
};

enum method method_named(struct span name)
{
    for (size_t i = 0; i < COUNT_OF(methods); i++)
        if (span_is(name, methods[i].name))
            return methods[i].method;
    return span_skip(&name, "notifications/") ? METHOD_NOTIFICATION : METHOD_UNKNOWN;
}

static const char *const envelope_keys[] = {"jsonrpc", "id",    "method", "params",
                                            "result",  "error", NULL};

struct envelope envelope_of(struct json message)
{
    struct envelope envelope = {message};
    struct json *slots[] = {&envelope.jsonrpc, &envelope.id,     &envelope.name,
                            &envelope.params,  &envelope.result, &envelope.error};
    cleanup_buffer struct buffer scratch = {0};
    EACH_MEMBER (member, message) {
        struct span key = json_bytes(member.key, &scratch);
        for (size_t i = 0; i < COUNT_OF(slots); i++)
            if (span_is(key, envelope_keys[i]))
                *slots[i] = member.value;
    }
    envelope.method = method_named(json_bytes(envelope.name, &scratch));
    return envelope;
}

bool envelope_is_decided(const struct envelope *message)
{
    return message->method <= METHOD_READ_RESOURCE || message->method == METHOD_FOR_CLIENT ||
           (is_notification(message->method) && is_present(message->id));
}

struct json envelope_version(const struct envelope *message)
{
    return json_member(json_member(message->params, "_meta"), VERSION_KEY);
}

const char *name_of(struct json string, struct arena *arena)
{
    return string.text.size <= MAX_NAME_BYTES + 2 ? json_text(string, arena) : NULL;
}

static bool is_name(struct json string)
{
    cleanup_arena struct arena arena = {0};
    return name_of(string, &arena);
}

bool add_id_key(struct buffer *out, struct json id)
{
    int64_t number;
    cleanup_buffer struct buffer scratch = {0};
    if (json_whole_number(id, &number))
        buffer_printf(out, "\"%" PRId64 "\"", number);
    else if (is_string(id) && id.text.size <= 6 * MAX_ID_BYTES)
        add_quoted(out, json_bytes(id, &scratch));
    else
        return false;
    return true;
}

bool is_usable_id(struct json id)
{
    int64_t number;
    cleanup_buffer struct buffer scratch = {0};
    if (is_string(id))
        return id.text.size <= MAX_ID_BYTES + 2 && span_is_utf8(json_bytes(id, &scratch));
    struct span digits = id.text;
    span_skip(&digits, "-");
    return span_to_number(digits, 10, &number) && json_whole_number(id, &number);
}

static const char *const posing = "one of its keys differs only by case from one of the protocol's";
static const char *const alike = "two of its keys differ only by case";

static const char *fault_in_envelope(const struct envelope *message)
{
    if (!is_object(message->whole))
        return "it is not a JSON object";
    if (message->whole.document->flaw)
        return message->whole.document->flaw;
    if (has_key_posing_as(message->whole, envelope_keys))
        return posing;
    if (!json_is(message->jsonrpc, "2.0"))
        return "its \"jsonrpc\" is not \"2.0\"";
    if (!is_present(message->name))
        return is_given(message->error)
                   ? is_given(message->result) ? "it has a result and an error" : NULL
               : is_present(message->result) ? NULL
                                             : "it has no method, result or error";
    if (is_present(message->result) || is_present(message->error))
        return "it is both a request and a response";
    if (!is_name(message->name))
        return "its method is not a plain string of at most 1024 bytes";
    if (is_present(message->id) && !is_usable_id(message->id))
        return "its id is neither a string of at most 1024 bytes nor an integer within 2^53";
    if (is_given(message->params) && !is_object(message->params))
        return "its params are not an object";
    return NULL;
}

const char *fault_from_server(const struct envelope *message)
{
    static const char *const guarded[] = {"inputRequests", "tools", NULL};
    const char *fault = fault_in_envelope(message);
    if (fault)
        return fault;
    if (is_present(message->name) && !is_present(message->id) && !is_notification(message->method))
        return "it is a request with no id";
    return has_key_posing_as(message->result, guarded) ||
                   (message->method == METHOD_TASK_STATUS &&
                    has_key_posing_as(message->params, guarded))
               ? posing
               : NULL;
}

static const char *fault_in_params(const struct envelope *message)
{
    static const char *const params_keys[] = {
        "name",      "arguments", "uri",          "_meta",          "task", "taskId",
        "requestId", "cursor",    "requestState", "inputResponses", NULL};
    static const char *const meta_key[] = {"_meta", NULL};
    if (has_keys_alike(message->params))
        return alike;
    if (has_key_posing_as(message->params,
                          message->method == METHOD_UNKNOWN ? meta_key : params_keys))
        return posing;
    if (message->method == METHOD_READ_RESOURCE && !is_string(json_member(message->params, "uri")))
        return "its uri is not a string";
    if (message->method != METHOD_CALL_TOOL && message->method != METHOD_GET_PROMPT)
        return NULL;
    if (!is_name(json_member(message->params, "name")))
        return "its name is not a plain string of at most 1024 bytes";
    struct json arguments = json_member(message->params, "arguments");
    if (is_given(arguments) && !is_object(arguments))
        return "its arguments are not an object";
    return has_keys_alike(arguments) ? "two of its arguments' names differ only by case" : NULL;
}

const char *fault_from_client(const struct envelope *message)
{
    const char *fault = fault_in_envelope(message);
    if (fault)
        return fault;
    if (!message->whole.document->is_utf8)
        return "it is not valid UTF-8";
    if (has_keys_alike(message->whole))
        return alike;
    if (!is_present(message->name))
        return NULL;
    if (!is_present(message->id) && envelope_is_decided(message))
        return "it has no id, so its outcome could never be known";
    return fault_in_params(message);
}
