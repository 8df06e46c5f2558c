/* What both ends of HTTP/2 need of nghttp2. Each gives a stream's window back as its exchange makes
 * room, and the connection's at once, so that a slow stream holds up no other. */
#pragma once

#include <nghttp2/nghttp2.h>

#include "net-gateway/http/message.h"
#include "net-gateway/stream.h"

typedef int session_maker(nghttp2_session **session, const nghttp2_session_callbacks *callbacks,
                          void *context, const nghttp2_option *options, nghttp2_mem *allocator);
bool session_open(nghttp2_session **session, session_maker *make,
                  const nghttp2_session_callbacks *callbacks, void *context,
                  nghttp2_settings_entry setting);

/* Takes all of the stream's input. Returns 0, or nghttp2's error. */
int session_receive(nghttp2_session *session, struct stream *stream);
/* Until the stream is full. */
bool session_send(nghttp2_session *session, struct stream *stream);
bool session_is_over(nghttp2_session *session);

/* A copy without spaces at its ends, which servers take though HTTP/2 forbids them. */
char *field_value(const uint8_t *value, size_t size, struct arena *arena);

/* Release `items` with free. nghttp2 copies the strings, and puts the names in lower case. */
struct fields {
    nghttp2_nv *items;
    size_t count;
    size_t capacity;
};

void add_field(struct fields *fields, const char *name, const char *value);
void add_fields(struct fields *fields, const struct headers *headers);
