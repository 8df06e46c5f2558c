#include "common/buffer.h"

#include <endian.h>
#include <malloc.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    HUGE_BYTES = 4 << 20
};

/* Filling a large buffer costs more in page faults than in copying. The advice covers malloc's
 * whole mapping, since one that has been split cannot grow in place. */
static void prefer_huge_pages(const struct buffer *buffer)
{
    size_t before = (uintptr_t)buffer->data % getpagesize();
    madvise(buffer->data - before, before + malloc_usable_size(buffer->data), MADV_HUGEPAGE);
}

char *buffer_reserve(struct buffer *buffer, size_t extra)
{
    size_t needed = buffer->size + extra + 1;
    if (needed <= extra)
        abort();
    if (!buffer->data || needed > buffer->capacity) {
        size_t doubled = buffer->capacity ? 2 * buffer->capacity : 256;
        buffer->capacity = needed > doubled ? needed : doubled;
        buffer->data = reallocate(buffer->data, buffer->capacity, 1);
        if (buffer->capacity >= HUGE_BYTES)
            prefer_huge_pages(buffer);
        buffer->data[buffer->size] = '\0';
    }
    return buffer->data + buffer->size;
}

void buffer_resize(struct buffer *buffer, size_t size)
{
    buffer->size = size;
    if (buffer->data)
        buffer->data[size] = '\0';
}

void buffer_add(struct buffer *buffer, const void *bytes, size_t size)
{
    if (size == 0)
        return;
    memcpy(buffer_reserve(buffer, size), bytes, size);
    buffer_resize(buffer, buffer->size + size);
}

void buffer_add_char(struct buffer *buffer, char c)
{
    buffer_add(buffer, &c, 1);
}

void buffer_add_string(struct buffer *buffer, const char *string)
{
    buffer_add(buffer, string, strlen(string));
}

void buffer_vprintf(struct buffer *buffer, const char *format, va_list args)
{
    va_list again;
    va_copy(again, args);
    char *end = buffer_reserve(buffer, 0);
    size_t room = buffer->capacity - buffer->size;
    int size = vsnprintf(end, room, format, args);
    if (size < 0)
        abort();
    if ((size_t)size >= room)
        vsnprintf(buffer_reserve(buffer, size), (size_t)size + 1, format, again);
    va_end(again);
    buffer->size += size;
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    buffer_vprintf(buffer, format, args);
    va_end(args);
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}

void buffer_wipe(struct buffer *buffer)
{
    if (buffer->data)
        explicit_bzero(buffer->data, buffer->capacity);
    buffer_free(buffer);
}

void buffer_put_int(struct buffer *buffer, int64_t number)
{
    uint64_t encoded = htole64(number);
    buffer_add(buffer, &encoded, sizeof encoded);
}

void buffer_put_bytes(struct buffer *buffer, struct span bytes)
{
    buffer_put_int(buffer, bytes.size);
    buffer_add(buffer, bytes.data, bytes.size);
    buffer_add_char(buffer, '\0');
}

void buffer_put_string(struct buffer *buffer, const char *string)
{
    buffer_put_bytes(buffer, span_of(string));
}

static const char *reader_take(struct reader *reader, size_t size)
{
    if (reader->failed || size > reader->rest.size) {
        reader->failed = true;
        return NULL;
    }
    const char *taken = reader->rest.data;
    reader->rest = span_after(reader->rest, size);
    return taken;
}

int64_t reader_int(struct reader *reader)
{
    uint64_t encoded = 0;
    const char *bytes = reader_take(reader, sizeof encoded);
    if (bytes)
        memcpy(&encoded, bytes, sizeof encoded);
    return le64toh(encoded);
}

int64_t reader_below(struct reader *reader, uint64_t limit)
{
    uint64_t number = reader_int(reader);
    reader->failed |= number >= limit;
    return reader->failed ? 0 : number;
}

size_t reader_count(struct reader *reader)
{
    return reader_below(reader, reader->rest.size / sizeof(int64_t));
}

struct span reader_bytes(struct reader *reader)
{
    size_t size = reader_int(reader);
    const char *bytes = reader_take(reader, size);
    const char *end = reader_take(reader, 1);
    if (!bytes || !end || *end) {
        reader->failed = true;
        return SPAN("");
    }
    return (struct span){bytes, size};
}

const char *reader_string(struct reader *reader)
{
    struct span bytes = reader_bytes(reader);
    if (strlen(bytes.data) != bytes.size) {
        reader->failed = true;
        return "";
    }
    return bytes.data;
}
