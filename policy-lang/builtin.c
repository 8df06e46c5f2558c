/* Weir's vocabulary as a schema, and its events in that schema's terms. */
#include "policy-lang/compiled.h"

/* clang-format off */
#define NAME(text) {text, sizeof(text) - 1}
#define FIELD(name, type, text) {NAME(name), type, .about = (text)}
#define OPAQUE_FIELD(name, type, text) {NAME(name), type, .opaque = true, .about = (text)}
#define UNCERTAIN_FIELD(name, type, text) {NAME(name), type, .may_be_unknown = true, .about = (text)}
/* clang-format on */

static const struct type action_type = {VALUE_ENTITY, NAME("Action"), .of_actions = true};
static const struct type agent_type = {VALUE_ENTITY, NAME("Agent"), .about = "Named by --agent"};
static const struct type session_type = {VALUE_ENTITY, NAME("Session"),
                                         .about = "One sandbox, from start to end"};
static const struct type *const entity_types[] = {&action_type, &agent_type, &session_type};
static const struct type strings = {VALUE_SET, .element = &type_string};
static const struct type open_record = {VALUE_RECORD, .open = true};

#define DEFINE_RECORD(name, ...)                                                \
    static const struct attribute name##_fields[] = {__VA_ARGS__};              \
    static const struct type name = {VALUE_RECORD, .attributes = name##_fields, \
                                     .attribute_count = COUNT_OF(name##_fields)}

#define DEFINE_INPUT(action, ...)                                                            \
    DEFINE_RECORD(                                                                           \
        action##_input, __VA_ARGS__,                                                         \
        FIELD("effect", &type_string,                                                        \
              "Such as git:push or package:publish, whatever the spelling"),                 \
        OPAQUE_FIELD("operation", &type_string, "Shared by nested actions with one effect"), \
        OPAQUE_FIELD("tree", &type_string, "The file tree that it works on"),                \
        FIELD("caller", &type_string, "The script or program that it came from"),            \
        FIELD("ancestors", &strings, "The programs and scripts above it"),                   \
        FIELD("ancestor_effects", &strings, "The effects of those"),                         \
        FIELD("self_reported", &type_bool,                                                   \
              "Whether only a program in the sandbox vouches for it"))

#define DEFINE_OUTPUT(action, success, ...) \
    DEFINE_RECORD(action##_output, FIELD("ok", &type_bool, success), __VA_ARGS__)

#define DEFINE_EVENT(name, ...)                                                          \
    DEFINE_RECORD(name, __VA_ARGS__, FIELD("callerPrincipal", &agent_type, "The agent"), \
                  FIELD("callerResource", &session_type, "The session"),                 \
                  OPAQUE_FIELD("requestId", &type_string, "The action's id in the log"), \
                  FIELD("sessionId", &type_string, "The session's id"))

/* The context and the events that follow from an input and an output. */
#define DEFINE_ACTION(action)                                                                   \
    DEFINE_RECORD(action##_context, FIELD("input", &action##_input, NULL),                      \
                  FIELD("system", &system_type, NULL));                                         \
    DEFINE_EVENT(action##_event, FIELD("input", &action##_input, NULL));                        \
    DEFINE_EVENT(action##_response, FIELD("input", &action##_input, NULL),                      \
                 FIELD("output", &action##_output, NULL));                                      \
    static const struct type *const action##_events[] = {[EVENT_REQUEST] = &action##_event,     \
                                                         [EVENT_ALLOWED] = &action##_event,     \
                                                         [EVENT_DENIED] = &action##_event,      \
                                                         [EVENT_RESPONSE] = &action##_response, \
                                                         [EVENT_ERROR] = &action##_event}

DEFINE_RECORD(system_type, FIELD("now", &type_datetime, "The time of the request"));

DEFINE_INPUT(shell,
             FIELD("program", &type_string,
                   "Its installed name, or its path if the sandbox can write it"),
             FIELD("program_path", &type_string, "The file, with links resolved"),
             FIELD("name", &type_string, "What it was called by; never open a gate with it"),
             FIELD("subcommand", &type_string, "By the tool's grammar"),
             FIELD("command", &type_string, "The program and its arguments, quoted for a shell"),
             FIELD("args", &strings, "The arguments"),
             FIELD("flags", &strings, "By the tool's grammar"),
             FIELD("cwd", &type_string, "The working directory; \".\" is the workspace"),
             FIELD("script", &type_string, "For an interpreter, the script that it runs"));
DEFINE_OUTPUT(shell, "Whether the status is 0",
              FIELD("status", &type_long, "The exit status, or 128 + N for signal N"),
              {NAME("overrides"), &strings, .optional = true, .empty_if_absent = true,
               .about = "Variables such as LD_PRELOAD that it had, and its session has not"});
DEFINE_ACTION(shell);

#define HOST_FIELDS                                                  \
    FIELD("host", &type_string, "In lower case, with no final dot"), \
        FIELD("port", &type_long, "As it was dialled")
#define TRAFFIC_FIELDS                                  \
    FIELD("bytes_sent", &type_long, "To the upstream"), \
        FIELD("bytes_received", &type_long, "From the upstream")

DEFINE_INPUT(http, FIELD("scheme", &type_string, "http or https, for WebSockets too"), HOST_FIELDS,
             FIELD("method", &type_string, "In upper case"),
             FIELD("path", &type_string, "Decoded and normalised"),
             FIELD("query", &type_string, "What follows the ?"),
             UNCERTAIN_FIELD("body_bytes", &type_long, "The body's size as sent"),
             FIELD("detected", &strings, "The kinds of sensitive data that are about to leave"),
             UNCERTAIN_FIELD("refs", &strings, "For a push, the refs that it would change"));
DEFINE_OUTPUT(http, "Whether the status is below 400 and the response came whole",
              FIELD("status", &type_long, "The upstream's status"), TRAFFIC_FIELDS);
DEFINE_ACTION(http);

DEFINE_INPUT(net, HOST_FIELDS);
DEFINE_OUTPUT(net, "Whether it succeeded", TRAFFIC_FIELDS);
DEFINE_ACTION(net);

DEFINE_INPUT(mcp, FIELD("server", &type_string, "Its name in weir.json, else its host"),
             FIELD("method", &type_string, "Such as tools/call"),
             FIELD("tool", &type_string, "The name of the tool or prompt, else \"\""),
             FIELD("args", &open_record, "The arguments of a tool or prompt, else the params"));
DEFINE_OUTPUT(mcp, "Whether it is a result without isError",
              FIELD("result", &open_record, "The result, or {error}"),
              UNCERTAIN_FIELD("text", &type_string, "The text parts of its content"));
DEFINE_ACTION(mcp);

DEFINE_INPUT(tool, FIELD("tool", &type_string, "Its name"),
             FIELD("args", &open_record, "Its arguments"),
             FIELD("shell", &type_string, "The command line that it runs, as it was written"),
             FIELD("file", &type_string, "The file that it works on"));
DEFINE_OUTPUT(tool, "Whether it succeeded", FIELD("result", &open_record, "Its result"));
DEFINE_ACTION(tool);

DEFINE_INPUT(fs,
             FIELD("path", &type_string, "Resolved: ./x in the workspace, ~/x in home, else /x"),
             OPAQUE_FIELD("ancestor_ids", &strings, "The requestId of each command above it"));
DEFINE_OUTPUT(fs, "Whether it succeeded", );
DEFINE_ACTION(fs);

/* clang-format off */
#define ACTION(name, types, text, ...) \
    {NAME(name), {&entity_types[1], 1}, {&entity_types[2], 1}, &types##_context, types##_events, \
     &action_type, .about = (text), __VA_ARGS__}
/* clang-format on */

static const struct schema_action actions[] = {
    ACTION("shell:exec", shell, "Every exec in the sandbox"),
    ACTION("http:request", http, "Every request through the gateway"),
    ACTION("net:connect", net, "A connection to one of network.tunnels"),
    ACTION("mcp:call", mcp, "A request that the MCP proxy decides, from either side"),
    ACTION("tool:call", tool, "A call of a framework's own tool, through the API or a hook"),
    ACTION("fs:read", fs, "Reading a file that a rule mentions. It is recorded, never refused",
           .on_file = true),
    ACTION("fs:write", fs, "Changing a file that a rule mentions. It needs no permit",
           .on_file = true),
    ACTION("fs:delete", fs, "Removing a file that a rule mentions. It needs no permit",
           .on_file = true),
};

static const struct schema_kind kinds[] = {
    [EVENT_REQUEST] = {NAME("request"), .attempt = true, .decides = true,
                       .about = "The action is attempted. This is recorded even if it is refused"},
    [EVENT_ALLOWED] = {NAME("allowed"), .about = "It may go ahead. Budgets count these"},
    [EVENT_DENIED] = {NAME("denied"), .attempt = true, .about = "It was refused"},
    [EVENT_RESPONSE] = {NAME("response"), .about = "It has ended. Gates match these"},
    [EVENT_ERROR] = {NAME("error"),
                     .about = "It was allowed but did not start, or its outcome is unknown"},
};

const struct schema builtin_schema = {
    .action_type = &action_type,
    .entity_types = {entity_types, COUNT_OF(entity_types)},
    .actions = actions,
    .action_count = COUNT_OF(actions),
    .kinds = kinds,
    .kind_count = COUNT_OF(kinds),
    .refusal_kind = EVENT_DENIED,
    .max_window = (int64_t)30 * 24 * 60 * 60 * MICROSECONDS_PER_SECOND,
};

struct policy *policy_load(const struct policy_source *sources, size_t count,
                           const struct literal_check *check, struct error *err)
{
    return policy_load_for(&(struct policy_setting){&builtin_schema, check}, sources, count, err);
}

/* What an event's `fields` point into. */
struct field_storage {
    struct field fields[6];
    char digits[20];
    struct field system[1];
    struct field context[2];
};

static struct value sorted_record(const struct field *fields, size_t count)
{
    return (struct value){VALUE_RECORD, .record = {fields, count}};
}

static void add_fields(struct event *event, const struct policy_event *source,
                       struct field_storage *storage)
{
    char *end = storage->digits + sizeof storage->digits, *digit = end;
    for (uint64_t rest = source->request; rest || digit == end; rest /= 10)
        *--digit = (char)('0' + rest % 10);
    struct span session = span_of(source->session);
    event->principal = value_entity(agent_type.name, span_of(source->agent));
    event->resource = value_entity(session_type.name, session);

    struct field *field = storage->fields;
    *field++ = (struct field){SPAN("callerPrincipal"), event->principal};
    *field++ = (struct field){SPAN("callerResource"), event->resource};
    *field++ = (struct field){SPAN("input"), source->input};
    if (source->kind == EVENT_RESPONSE)
        *field++ = (struct field){SPAN("output"), source->output};
    *field++ = (struct field){SPAN("requestId"), value_string((struct span){digit, end - digit})};
    *field++ = (struct field){SPAN("sessionId"), value_string(session)};
    event->fields = sorted_record(storage->fields, field - storage->fields);
}

static bool start_event(struct event *event, const struct policy_event *source)
{
    int action = schema_find_action(&builtin_schema, span_of(source->action));
    *event = (struct event){source->position, source->time, source->request, action, source->kind};
    event->orderly = true;
    return action >= 0 && event->kind < COUNT_OF(kinds);
}

void monitor_observe(struct monitor *monitor, const struct policy_event *event)
{
    struct event converted;
    struct field_storage storage;
    if (!start_event(&converted, event))
        return;
    if (monitor_listens(monitor, converted.action, converted.kind))
        add_fields(&converted, event, &storage);
    monitor_observe_event(monitor, &converted);
}

static bool start_request(struct event *event, const struct policy_event *request,
                          struct field_storage *storage)
{
    if (!start_event(event, request) || request->kind != EVENT_REQUEST)
        return false;
    add_fields(event, request, storage);
    storage->system[0] =
        (struct field){SPAN("now"), {VALUE_DATETIME, .number = request->now / 1000}};
    storage->context[0] = (struct field){SPAN("input"), request->input};
    storage->context[1] =
        (struct field){SPAN("system"), sorted_record(storage->system, COUNT_OF(storage->system))};
    event->waived = request->waived;
    event->context = sorted_record(storage->context, COUNT_OF(storage->context));
    return true;
}

bool request_in_schema(const struct policy_event *request, struct event *event, struct arena *arena)
{
    return start_request(event, request, arena_new(arena, struct field_storage, 1));
}

static const struct policy_decision no_request = {.reason =
                                                      "it is not a request for any known action"};

struct policy_decision monitor_decide(struct monitor *monitor, const struct policy_event *request,
                                      struct arena *arena)
{
    struct event event;
    struct field_storage storage;
    return start_request(&event, request, &storage) ? monitor_decide_event(monitor, &event, arena)
                                                    : no_request;
}

struct policy_decision monitor_foresee(struct monitor *monitor, const struct policy_event *request,
                                       struct arena *arena)
{
    struct event event;
    struct field_storage storage;
    return start_request(&event, request, &storage) ? monitor_foresee_event(monitor, &event, arena)
                                                    : no_request;
}

bool monitor_still_allows(struct monitor *monitor, const struct policy_event *request,
                          struct arena *arena)
{
    struct event event;
    struct field_storage storage;
    return start_request(&event, request, &storage) &&
           monitor_still_allows_event(monitor, event, EVENT_ALLOWED, arena);
}

bool policy_may_allow(const struct policy *policy, const struct policy_event *partial,
                      struct arena *arena)
{
    struct policy_event request = {
        .action = partial->action, .agent = partial->agent, .session = "", .input = partial->input};
    struct event event;
    struct field_storage storage;
    return start_request(&event, &request, &storage) && policy_may_allow_for(policy, &event, arena);
}

bool policy_looks_back(const struct policy *policy, const struct policy_event *request,
                       struct arena *arena)
{
    struct event event;
    struct field_storage storage;
    return !start_request(&event, request, &storage) ||
           policy_looks_back_for(policy, &event, arena);
}
