/* OpenTelemetry's messages for logs (opentelemetry/proto/logs/v1), in both of their encodings. */
#pragma once

#include "policy-lang/value.h"

enum otlp_encoding {
    OTLP_PROTOBUF,
    OTLP_JSON,
};

enum otlp_severity {
    OTLP_INFO = 9,
    OTLP_WARN = 13,
    OTLP_ERROR = 17,
};

/* Values are booleans, longs, strings, or sets of those, which keep their order. */
typedef VEC(struct field) otlp_attributes;

struct otlp_event {
    const char *name;
    enum otlp_severity severity;
    int64_t time; /* microseconds since 1970 */
    struct span body;
    otlp_attributes attributes;
};

enum {
    SHORTEST_VALUE_LIMIT = 128 /* so that hashes, heads and ids stay whole */
};

struct otlp_batch {
    enum otlp_encoding encoding;
    size_t longest_value; /* in bytes, or 0. A longer string is cut, and its event says so */
    struct buffer events;
    size_t count;
};

void otlp_batch_add(struct otlp_batch *batch, const struct otlp_event *event);
/* Appends an ExportLogsServiceRequest, which is spelt as a LogsData is, and empties the batch. */
void otlp_batch_finish(struct otlp_batch *batch, const otlp_attributes *resource,
                       struct buffer *out);
void otlp_batch_free(struct otlp_batch *batch);
#define cleanup_otlp_batch CLEANUP(otlp_batch_free)

struct otlp_answer {
    int64_t rejected;    /* how many of the events, in a partial success */
    const char *message; /* the collector's own text, cut short; or "" */
};

/* The start of a collector's text, fit for a terminal. */
const char *otlp_printable_message(struct span text, struct arena *arena);
/* Reads an ExportLogsServiceResponse, or for a failure, a Status. False if it is malformed. */
bool otlp_read_answer(struct span body, enum otlp_encoding encoding, bool succeeded,
                      struct otlp_answer *answer, struct arena *arena) MUST_CHECK;
