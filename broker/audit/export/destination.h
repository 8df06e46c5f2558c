/* Where and how to send OTLP: what was typed, over OpenTelemetry's standard variables. */
#pragma once

#include "broker/audit/export/otlp.h"
#include "broker/audit/export/post.h"

/* Each may be NULL or empty. */
struct destination_flags {
    const char *endpoint, *protocol, *compression, *header_file;
    const char *ca, *client_cert, *client_key;
    struct string_list headers;
};

struct otlp_destination {
    struct post_settings post;
    enum otlp_encoding encoding;
    const char *name; /* the URL without its user, password and query */
    const struct destination_flags *flags;
    struct arena header_texts;
};

/* No error repeats a header or a URL, which may hold a credential. `flags` must outlast it. Call
 * destination_free even if this fails. */
bool destination_choose(struct otlp_destination *destination, const struct destination_flags *flags,
                        struct arena *arena, struct error *err) MUST_CHECK;
/* Reads the file of headers again, since a token in it may have been renewed. */
void destination_refresh(struct otlp_destination *destination);
void destination_free(struct otlp_destination *destination);
#define cleanup_destination CLEANUP(destination_free)

/* What sends that history's events: this machine, under OTEL_RESOURCE_ATTRIBUTES and
 * OTEL_SERVICE_NAME. */
bool describe_resource(otlp_attributes *resource, const char *path, const char *identity,
                       struct arena *arena, struct error *err) MUST_CHECK;
/* The limit on a value's length that the environment sets, or 0. */
bool choose_longest_value(size_t *bytes, struct error *err) MUST_CHECK;
