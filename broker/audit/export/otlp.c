#include "broker/audit/export/otlp.h"

#include <sys/param.h>

#include "broker/audit/export/protobuf.h"
#include "broker/history/encoding.h"
#include "common/text/text.h"
#include "common/version.h"
#include "mcp-proxy/json/scan.h"

/* The numbers of fields, by message. */
enum {
    REQUEST_RESOURCE_LOGS = 1,
    RESOURCE_LOGS_RESOURCE = 1,
    RESOURCE_LOGS_SCOPE_LOGS = 2,
    RESOURCE_ATTRIBUTES = 1,
    SCOPE_LOGS_SCOPE = 1,
    SCOPE_LOGS_RECORDS = 2,
    SCOPE_NAME = 1,
    SCOPE_VERSION = 2,
    LOG_TIME = 1,
    LOG_SEVERITY_NUMBER = 2,
    LOG_SEVERITY_TEXT = 3,
    LOG_BODY = 5,
    LOG_ATTRIBUTES = 6,
    LOG_OBSERVED_TIME = 11,
    LOG_EVENT_NAME = 12,
    PAIR_KEY = 1,
    PAIR_VALUE = 2,
    ANY_STRING = 1,
    ANY_BOOL = 2,
    ANY_INT = 3,
    ANY_ARRAY = 5,
    ARRAY_VALUES = 1,
    RESPONSE_PARTIAL_SUCCESS = 1,
    PARTIAL_REJECTED = 1,
    PARTIAL_MESSAGE = 2,
    STATUS_MESSAGE = 2,
};

enum {
    LONGEST_MESSAGE = 500,
    REPLACEMENT_CHARACTER = 0xFFFD,
};

#define SCOPE "weir"

struct writer {
    struct buffer *out;
    enum otlp_encoding encoding;
    size_t longest_value;
    bool has_cut;
};

/* How many of its first bytes, up to `most`, are whole characters of UTF-8. */
static size_t valid_size(struct span text, size_t most)
{
    text.size = MIN(text.size, most);
    size_t size = 0, length = 1;
    for (uint32_t c; size < text.size && length; size += length)
        length = text.data[size] & 0x80 ? utf8_decode(span_after(text, size), &c) : 1;
    return size;
}

/* A collector may refuse a whole batch for one string that is not UTF-8. */
static struct span as_utf8(struct span text, struct buffer *room)
{
    for (size_t valid; (valid = valid_size(text, SIZE_MAX)) < text.size;) {
        buffer_add(room, text.data, valid);
        utf8_add(room, REPLACEMENT_CHARACTER);
        text = span_after(text, valid + 1);
    }
    if (!room->size)
        return text;
    buffer_add(room, text.data, text.size);
    return buffer_span(room);
}

static void add_text(struct writer *writer, int field, struct span text, size_t longest)
{
    cleanup_buffer struct buffer room = {0};
    text = as_utf8(text, &room);
    if (longest && text.size > longest) {
        text.size = valid_size(text, longest);
        writer->has_cut = true;
    }
    if (writer->encoding == OTLP_JSON)
        encode_string(writer->out, text);
    else
        protobuf_add_bytes(writer->out, field, text);
}

static void add_protobuf_value(struct writer *writer, int field, struct value value)
{
    struct buffer *out = writer->out;
    size_t any = protobuf_begin(out, field);
    if (value.type == VALUE_BOOL) {
        protobuf_add_number(out, ANY_BOOL, value.boolean);
    } else if (value.type == VALUE_LONG) {
        protobuf_add_number(out, ANY_INT, value.number);
    } else if (value.type == VALUE_STRING) {
        add_text(writer, ANY_STRING, value.string, writer->longest_value);
    } else if (value.type == VALUE_SET) {
        size_t array = protobuf_begin(out, ANY_ARRAY);
        for (size_t i = 0; i < value.set.count; i++)
            add_protobuf_value(writer, ARRAY_VALUES, value.set.items[i]);
        protobuf_end(out, array);
    }
    protobuf_end(out, any);
}

/* Objects and arrays need one before each member but the first. */
static void add_comma(struct buffer *out)
{
    if (out->size && out->data[out->size - 1] != '[')
        buffer_add_char(out, ',');
}

static void add_json_value(struct writer *writer, struct value value)
{
    struct buffer *out = writer->out;
    buffer_add_char(out, '{');
    if (value.type == VALUE_BOOL) {
        buffer_add_string(out, "\"boolValue\":");
        encode_value(out, value);
    } else if (value.type == VALUE_LONG) {
        buffer_add_string(out, "\"intValue\":\"");
        encode_value(out, value);
        buffer_add_char(out, '"');
    } else if (value.type == VALUE_STRING) {
        buffer_add_string(out, "\"stringValue\":");
        add_text(writer, ANY_STRING, value.string, writer->longest_value);
    } else if (value.type == VALUE_SET) {
        buffer_add_string(out, "\"arrayValue\":{\"values\":[");
        for (size_t i = 0; i < value.set.count; i++) {
            add_comma(out);
            add_json_value(writer, value.set.items[i]);
        }
        buffer_add_string(out, "]}");
    }
    buffer_add_char(out, '}');
}

static void add_attribute(struct writer *writer, int field, struct field attribute)
{
    struct buffer *out = writer->out;
    if (writer->encoding == OTLP_JSON) {
        add_comma(out);
        buffer_add_string(out, "{\"key\":");
        add_text(writer, PAIR_KEY, attribute.name, 0);
        buffer_add_string(out, ",\"value\":");
        add_json_value(writer, attribute.value);
        buffer_add_char(out, '}');
        return;
    }
    size_t pair = protobuf_begin(out, field);
    add_text(writer, PAIR_KEY, attribute.name, 0);
    add_protobuf_value(writer, PAIR_VALUE, attribute.value);
    protobuf_end(out, pair);
}

static void add_attributes(struct writer *writer, int field, const otlp_attributes *attributes)
{
    VEC_EACH (attribute, attributes)
        add_attribute(writer, field, *attribute);
    if (writer->has_cut)
        add_attribute(writer, field, FIELD("weir.truncated", value_bool(true)));
}

static const char *severity_text(enum otlp_severity severity)
{
    return severity == OTLP_INFO ? "INFO" : severity == OTLP_WARN ? "WARN" : "ERROR";
}

/* Weir sees an event as it happens, so both its times are the same, and it is the same whenever it
 * is sent. */
void otlp_batch_add(struct otlp_batch *batch, const struct otlp_event *event)
{
    struct buffer *out = &batch->events;
    struct writer writer = {out, batch->encoding, batch->longest_value};
    unsigned long long time = MIN(MAX(event->time, 0), INT64_MAX / 1000) * 1000;
    batch->count++;
    if (batch->encoding == OTLP_JSON) {
        add_comma(out);
        buffer_printf(
            out,
            "{\"timeUnixNano\":\"%llu\",\"observedTimeUnixNano\":\"%llu\","
            "\"severityNumber\":%d,\"severityText\":\"%s\",\"eventName\":\"%s\",\"body\":",
            time, time, event->severity, severity_text(event->severity), event->name);
        add_json_value(&writer, value_string(event->body));
        buffer_add_string(out, ",\"attributes\":[");
        add_attributes(&writer, LOG_ATTRIBUTES, &event->attributes);
        buffer_add_string(out, "]}");
        return;
    }
    size_t record = protobuf_begin(out, SCOPE_LOGS_RECORDS);
    protobuf_add_fixed64(out, LOG_TIME, time);
    protobuf_add_number(out, LOG_SEVERITY_NUMBER, event->severity);
    protobuf_add_bytes(out, LOG_SEVERITY_TEXT, span_of(severity_text(event->severity)));
    add_protobuf_value(&writer, LOG_BODY, value_string(event->body));
    add_attributes(&writer, LOG_ATTRIBUTES, &event->attributes);
    protobuf_add_fixed64(out, LOG_OBSERVED_TIME, time);
    protobuf_add_bytes(out, LOG_EVENT_NAME, span_of(event->name));
    protobuf_end(out, record);
}

static void wrap_in_json(struct writer *writer, const otlp_attributes *resource, struct span events)
{
    buffer_add_string(writer->out, "{\"resourceLogs\":[{\"resource\":{\"attributes\":[");
    add_attributes(writer, RESOURCE_ATTRIBUTES, resource);
    buffer_add_string(writer->out, "]},\"scopeLogs\":[{\"scope\":{\"name\":\"" SCOPE
                                   "\",\"version\":\"" WEIR_VERSION "\"},\"logRecords\":[");
    buffer_add(writer->out, events.data, events.size);
    buffer_add_string(writer->out, "]}]}]}");
}

static void wrap_in_protobuf(struct writer *writer, const otlp_attributes *resource,
                             struct span events)
{
    struct buffer *out = writer->out;
    size_t resource_logs = protobuf_begin(out, REQUEST_RESOURCE_LOGS);
    size_t described = protobuf_begin(out, RESOURCE_LOGS_RESOURCE);
    add_attributes(writer, RESOURCE_ATTRIBUTES, resource);
    protobuf_end(out, described);
    size_t scope_logs = protobuf_begin(out, RESOURCE_LOGS_SCOPE_LOGS);
    size_t scope = protobuf_begin(out, SCOPE_LOGS_SCOPE);
    protobuf_add_bytes(out, SCOPE_NAME, SPAN(SCOPE));
    protobuf_add_bytes(out, SCOPE_VERSION, SPAN(WEIR_VERSION));
    protobuf_end(out, scope);
    buffer_add(out, events.data, events.size);
    protobuf_end(out, scope_logs);
    protobuf_end(out, resource_logs);
}

void otlp_batch_finish(struct otlp_batch *batch, const otlp_attributes *resource,
                       struct buffer *out)
{
    struct writer writer = {out, batch->encoding};
    (batch->encoding == OTLP_JSON ? wrap_in_json : wrap_in_protobuf)(&writer, resource,
                                                                     buffer_span(&batch->events));
    buffer_resize(&batch->events, 0);
    batch->count = 0;
}

void otlp_batch_free(struct otlp_batch *batch)
{
    buffer_free(&batch->events);
}

static bool read_protobuf(struct span body, bool succeeded, int64_t *rejected, struct span *message)
{
    struct protobuf_field partial, count = {0}, text = {0};
    bool is_whole = succeeded ? protobuf_find(body, RESPONSE_PARTIAL_SUCCESS, &partial) &&
                                    protobuf_find(partial.bytes, PARTIAL_REJECTED, &count) &&
                                    protobuf_find(partial.bytes, PARTIAL_MESSAGE, &text)
                              : protobuf_find(body, STATUS_MESSAGE, &text);
    *rejected = (int64_t)count.number;
    *message = is_whole ? text.bytes : SPAN("");
    return is_whole;
}

/* Protobuf's own JSON allows both spellings of a name, and servers have used both. */
static json_t *member(json_t *object, const char *name, const char *original)
{
    return json_object_get(object, name) ?: json_object_get(object, original);
}

static bool read_json(json_t *json, bool succeeded, int64_t *rejected, struct span *message)
{
    json_t *partial = member(json, "partialSuccess", "partial_success");
    json_t *count = member(partial, "rejectedLogRecords", "rejected_log_records");
    json_t *text = succeeded ? member(partial, "errorMessage", "error_message")
                             : json_object_get(json, "message");
    *message = span_of(json_string_value(text) ?: "");
    *rejected = json_integer_value(count) ?: json_real_value(count) > 0;
    return json_is_object(json) &&
           (!json_is_string(count) ||
            span_to_number(span_of(json_string_value(count)), 10, rejected));
}

const char *otlp_printable_message(struct span text, struct arena *arena)
{
    cleanup_buffer struct buffer printable = {0};
    text = json_trim((struct span){text.data, MIN(text.size, LONGEST_MESSAGE)});
    text_add_printable(&printable, text, ESCAPE_NEWLINES);
    return arena_span(arena, buffer_span(&printable));
}

bool otlp_read_answer(struct span body, enum otlp_encoding encoding, bool succeeded,
                      struct otlp_answer *answer, struct arena *arena)
{
    bool is_json = encoding == OTLP_JSON && body.size;
    json_auto_t *json = is_json ? json_loadb(body.data, body.size, 0, NULL) : NULL;
    struct span message;
    bool is_whole = is_json ? read_json(json, succeeded, &answer->rejected, &message)
                            : read_protobuf(body, succeeded, &answer->rejected, &message);
    answer->message = otlp_printable_message(message, arena);
    return is_whole && answer->rejected >= 0;
}
