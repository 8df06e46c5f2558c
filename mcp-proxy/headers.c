/* What Streamable HTTP needs of a message: whether it is MCP, and the headers that mirror it. */
#include <inttypes.h>
#include <strings.h>

#include "common/text/base64.h"
#include "mcp-proxy/json/fold.h"
#include "mcp-proxy/mirrors.h"
#include "mcp-proxy/salvage.h"

#define PARAM_PREFIX "Mcp-Param-"
#define ENCODED_START "=?base64?"
#define ENCODED_END "?="

enum {
    MAX_MIRRORED = MAX_MIRRORS + 2
};

/* By their whole names. A value is absent where the body has none for the header. */
static size_t find_mirrored(const struct conversation *conversation, const struct envelope *message,
                            struct mirrored found[MAX_MIRRORED], struct arena *arena)
{
    enum method method = message->method;
    const char *key = method == METHOD_CALL_TOOL || method == METHOD_GET_PROMPT ? "name"
                      : method == METHOD_READ_RESOURCE                          ? "uri"
                      : is_task_method(method)                                  ? "taskId"
                                                                                : NULL;
    found[0] = (struct mirrored){"Mcp-Method", message->name};
    found[1] = (struct mirrored){"Mcp-Name", key ? json_member(message->params, key) : NO_JSON};
    size_t count = 2;
    if (conversation && method == METHOD_CALL_TOOL)
        count += mirrors_find(&conversation->tools, message->params, found + 2);
    for (size_t i = 2; i < count; i++)
        found[i].header = arena_printf(arena, PARAM_PREFIX "%s", found[i].header);
    return count;
}

static bool is_primitive(struct json value)
{
    return is_given(value) && !is_object(value) && !is_array(value);
}

static struct span primitive_bytes(struct json value, struct buffer *scratch)
{
    int64_t whole;
    if (is_string(value))
        return json_bytes(value, scratch);
    if (!json_whole_number(value, &whole))
        return value.text;
    buffer_resize(scratch, 0);
    buffer_printf(scratch, "%" PRId64, whole);
    return buffer_span(scratch);
}

/* Sets `*inside` to what lies between the marks of the base64 form, if it has them. */
static bool is_encoded(struct span value, struct span *inside)
{
    size_t end = strlen(ENCODED_END);
    if (!span_skip(&value, ENCODED_START) || value.size < end)
        return false;
    *inside = (struct span){value.data, value.size - end};
    return span_is(span_after(value, inside->size), ENCODED_END);
}

static const char *header_value(struct span bytes, struct arena *arena)
{
    struct span inside;
    bool plain = !is_encoded(bytes, &inside) &&
                 (bytes.size == 0 || (bytes.data[0] != ' ' && bytes.data[bytes.size - 1] != ' '));
    for (size_t i = 0; plain && i < bytes.size; i++)
        plain = bytes.data[i] >= ' ' && bytes.data[i] <= '~';
    if (plain)
        return arena_span(arena, bytes);
    cleanup_buffer struct buffer encoded = {0};
    base64_add(&encoded, bytes);
    return arena_printf(arena, ENCODED_START "%s" ENCODED_END, buffer_string(&encoded));
}

static struct string_list headers_for(const struct conversation *conversation,
                                      const struct envelope *message, struct arena *arena)
{
    struct mirrored found[MAX_MIRRORED];
    size_t count = find_mirrored(conversation, message, found, arena);
    struct string_list headers = {arena_new(arena, const char *, 2 * count)};
    cleanup_buffer struct buffer scratch = {0};
    for (size_t i = 0; i < count; i++) {
        if (!is_primitive(found[i].value))
            continue;
        headers.items[headers.count++] = found[i].header;
        headers.items[headers.count++] =
            header_value(primitive_bytes(found[i].value, &scratch), arena);
    }
    return headers;
}

/* However its key is spelt or repeated, since a lenient server would act on any of them. */
static bool has_mcp_method(struct json message)
{
    cleanup_buffer struct buffer scratch = {0};
    EACH_MEMBER (member, message)
        if (keys_alike(json_bytes(member.key, &scratch), SPAN("method")) &&
            method_named(json_bytes(member.value, &scratch)) != METHOD_UNKNOWN)
            return true;
    return false;
}

static void note_kind(struct message_facts *facts, const struct envelope *message)
{
    facts->is_mcp |= has_mcp_method(message->whole) || is_present(envelope_version(message));
    facts->is_json_rpc |= facts->is_mcp || is_present(message->jsonrpc);
    facts->is_request |= is_present(message->name) && is_present(message->id);
}

/* Each of these may end up in a header. */
static const char *plain_text(struct json string, struct arena *arena)
{
    const char *text = name_of(string, arena);
    return text ? header_value(span_of(text), arena) : "";
}

struct message_facts conversation_facts(const struct conversation *conversation, struct span text,
                                        struct arena *arena)
{
    struct message_facts facts = {.method = "", .id = "", .version = ""};
    cleanup_document struct document document = {0};
    struct json root = document_read(&document, text);
    if (!is_present(root)) {
        /* Some servers take what is not quite JSON, such as NaN. */
        cleanup_salvage struct salvage salvage = {0};
        text = json_trim(text);
        if (text.size && (text.data[0] == '{' || text.data[0] == '['))
            salvage_read(&salvage, text, SPAN(""));
        facts.is_json_rpc = facts.is_mcp = salvage.has_mcp_method;
        facts.is_request = facts.is_mcp && is_present(salvage.id);
        return facts;
    }
    EACH_ELEMENT (element, root) {
        struct envelope message = envelope_of(element.value);
        note_kind(&facts, &message);
    }
    struct envelope message = envelope_of(root);
    note_kind(&facts, &message);
    if (!facts.is_json_rpc)
        return (struct message_facts){.method = "", .id = "", .version = ""};

    facts.method = plain_text(message.name, arena);
    facts.version =
        plain_text(is_present(message.name) ? envelope_version(&message)
                                            : json_member(message.result, "protocolVersion"),
                   arena);
    struct json id = facts.is_request                     ? message.id
                     : message.method == METHOD_CANCELLED ? json_member(message.params, "requestId")
                                                          : NO_JSON;
    cleanup_buffer struct buffer key = {0};
    if (add_id_key(&key, id))
        facts.id = arena_string(arena, key.data);
    facts.mirrored = headers_for(conversation, &message, arena);
    return facts;
}

/* Only the one spelling of base64 is taken, since decoders differ over the others. */
static bool decode_header(const char *value, struct buffer *out)
{
    struct span inside;
    if (!is_encoded(span_of(value), &inside)) {
        buffer_add_string(out, value);
        return true;
    }
    cleanup_buffer struct buffer again = {0};
    if (!base64_decode(out, inside))
        return false;
    base64_add(&again, buffer_span(out));
    return span_equal(buffer_span(&again), inside);
}

static bool mirrors_value(struct span header, struct json value)
{
    if (!is_primitive(value))
        return false;
    cleanup_buffer struct buffer scratch = {0};
    if (span_equal(header, primitive_bytes(value, &scratch)))
        return true;
    int64_t whole, mirrored;
    cleanup_document struct document number = {0};
    return json_whole_number(value, &whole) && header.size < LONG_VALUE_BYTES &&
           json_whole_number(document_read(&number, header), &mirrored) && whole == mirrored;
}

/* Only what lies in objects can be mirrored. */
static bool mirrors_some_value(struct span header, struct json value)
{
    EACH_MEMBER (member, value)
        if (mirrors_some_value(header, member.value))
            return true;
    return mirrors_value(header, value);
}

static bool is_param_header(const char *name)
{
    return starts_in_any_case(name, PARAM_PREFIX);
}

static size_t count_named(struct string_list headers, const char *name)
{
    size_t count = 0;
    for (size_t i = 0; i + 1 < headers.count; i += 2)
        count += strcasecmp(headers.items[i], name) == 0;
    return count;
}

const char *conversation_mismatch(const struct conversation *conversation, struct span text,
                                  struct string_list headers, struct arena *arena)
{
    cleanup_document struct document document = {0};
    struct envelope message = envelope_of(document_read(&document, text));
    struct mirrored found[MAX_MIRRORED + 1];
    size_t count = find_mirrored(conversation, &message, found, arena), params = 0;
    struct json version = envelope_version(&message);
    for (size_t i = 0; i < count && is_present(version) && is_present(message.id); i++)
        if (is_primitive(found[i].value) && !count_named(headers, found[i].header))
            return arena_printf(arena, "its %s header is missing", found[i].header);
    if (is_present(version))
        found[count++] = (struct mirrored){"MCP-Protocol-Version", version};

    for (size_t i = 0; i + 1 < headers.count; i += 2) {
        const char *name = headers.items[i];
        const struct mirrored *known = found;
        while (known < found + count && strcasecmp(known->header, name) != 0)
            known++;
        if (known == found + count && !is_param_header(name))
            continue;
        if (is_param_header(name) && ++params > MAX_MIRRORS)
            return "it has more than 64 Mcp-Param headers";
        if (count_named(headers, name) > 1)
            return arena_printf(arena, "its %s header is repeated", name);
        cleanup_buffer struct buffer value = {0};
        if (!decode_header(headers.items[i + 1], &value) ||
            !(known < found + count ? mirrors_value(buffer_span(&value), known->value)
                                    : mirrors_some_value(buffer_span(&value),
                                                         json_member(message.params, "arguments"))))
            return arena_printf(arena, "its %s header does not match its body", name);
    }
    return "";
}
