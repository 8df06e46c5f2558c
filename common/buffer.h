/* A growable byte string, and a checked reader for bytes from elsewhere. */
#pragma once

#include <stdarg.h>
#include <stdint.h>

#include "common/error.h"
#include "common/memory.h"
#include "common/span.h"

/* All zeroes is empty. A NUL always follows the contents. */
struct buffer {
    char *data;
    size_t size;
    size_t capacity;
};

/* Returns room for `extra` more bytes; buffer_resize then says how much of it was used. */
char *buffer_reserve(struct buffer *buffer, size_t extra);
void buffer_resize(struct buffer *buffer, size_t size);
void buffer_add(struct buffer *buffer, const void *bytes, size_t size);
void buffer_add_char(struct buffer *buffer, char c);
void buffer_add_string(struct buffer *buffer, const char *string);
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2);
void buffer_vprintf(struct buffer *buffer, const char *format, va_list args)
    __attribute__((format(printf, 2, 0)));
void buffer_free(struct buffer *buffer);
#define cleanup_buffer CLEANUP(buffer_free)
/* Frees it, having overwritten all its room. */
void buffer_wipe(struct buffer *buffer);
#define cleanup_secret CLEANUP(buffer_wipe)

static inline const char *buffer_string(const struct buffer *buffer)
{
    return buffer->data ? buffer->data : "";
}

static inline struct span buffer_span(const struct buffer *buffer)
{
    return (struct span){buffer_string(buffer), buffer->size};
}

/* The binary encoding of messages, checkpoints and hashed records. An integer is 8 bytes, little
 * endian. Bytes are their count as an integer, the bytes, and a NUL. */
void buffer_put_int(struct buffer *buffer, int64_t number);
void buffer_put_bytes(struct buffer *buffer, struct span bytes);
void buffer_put_string(struct buffer *buffer, const char *string);

/* Reading malformed input sets `failed` and yields zeroes and empty strings from then on, so a
 * caller checks once, at the end. Results point into the input. */
struct reader {
    struct span rest;
    bool failed;
};

int64_t reader_int(struct reader *reader);
int64_t reader_below(struct reader *reader, uint64_t limit);
size_t reader_count(struct reader *reader); /* of the items that follow, which must fit */
struct span reader_bytes(struct reader *reader);
const char *reader_string(struct reader *reader); /* fails on an inner NUL */

static inline bool reader_finished(const struct reader *reader)
{
    return !reader->failed && reader->rest.size == 0;
}
