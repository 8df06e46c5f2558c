/* A collector's answer is read safely, and any text in an event makes a well-formed request. */
#include <jansson.h>

#include "broker/audit/export/otlp.h"
#include "broker/audit/export/protobuf.h"
#include "tests/fuzz/require.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void read_answer(struct span body, enum otlp_encoding encoding, bool succeeded)
{
    cleanup_arena struct arena arena = {0};
    struct otlp_answer answer;
    require(!otlp_read_answer(body, encoding, succeeded, &answer, &arena) || answer.rejected >= 0);
    require_printable(span_of(answer.message));
}

static void make_request(struct span text, enum otlp_encoding encoding, struct buffer *request)
{
    cleanup_otlp_batch struct otlp_batch batch = {encoding, text.size / 2};
    struct field field = {SPAN("name"), value_string(text)};
    struct otlp_event event = {"event", OTLP_INFO, 0, text, {&field, 1}};
    otlp_batch_add(&batch, &event);
    otlp_batch_add(&batch, &event);
    otlp_batch_finish(&batch, &event.attributes, request);
}

static void compare_encodings(struct span text)
{
    cleanup_buffer struct buffer binary = {0}, spelt = {0};
    make_request(text, OTLP_PROTOBUF, &binary);
    make_request(text, OTLP_JSON, &spelt);
    struct protobuf_field found = {.bytes = buffer_span(&binary)};
    static const int to_body[] = {1, 2, 2, 5, 1};
    for (size_t i = 0; i < COUNT_OF(to_body); i++)
        require(protobuf_find(found.bytes, to_body[i], &found));
    json_auto_t *json = json_loadb(spelt.data, spelt.size, JSON_ALLOW_NUL, NULL);
    struct span body;
    require(json_unpack(json, "{s:[{s:[{s:[{s:{s:s%}}]}]}]}", "resourceLogs", "scopeLogs",
                        "logRecords", "body", "stringValue", &body.data, &body.size) == 0);
    require(span_equal(body, found.bytes));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    cleanup_arena struct arena arena = {0};
    struct span text = {(const char *)data, size};
    struct span counted = span_of(arena_printf(
        &arena, "{\"partialSuccess\":{\"rejectedLogRecords\":%s}}", arena_span(&arena, text)));
    for (int succeeded = 0; succeeded < 2; succeeded++) {
        read_answer(text, OTLP_PROTOBUF, succeeded);
        read_answer(text, OTLP_JSON, succeeded);
    }
    read_answer(counted, OTLP_JSON, true);
    compare_encodings(text);
    return 0;
}
