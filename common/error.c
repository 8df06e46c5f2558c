#include "common/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "common/buffer.h"
#include "common/text/text.h"

void error_set(struct error *err, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
    err->code = 0;
}

void error_set_errno(struct error *err, const char *format, ...)
{
    int code = errno;
    va_list args;
    va_start(args, format);
    vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
    error_append(err, ": %s", strerror(code));
    err->code = code;
}

void error_prepend(struct error *err, const char *format, ...)
{
    struct error inner = *err;
    va_list args;
    va_start(args, format);
    vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
    error_append(err, ": %s", inner.message);
}

void error_append(struct error *err, const char *format, ...)
{
    size_t used = strlen(err->message);
    va_list args;
    va_start(args, format);
    vsnprintf(err->message + used, sizeof err->message - used, format, args);
    va_end(args);
}

static size_t most_reported_bytes;

void report_keep_within(size_t bytes)
{
    most_reported_bytes = bytes;
}

static void drop_older_reports(void)
{
    off_t size = lseek(STDERR_FILENO, 0, SEEK_END);
    if (size <= (off_t)most_reported_bytes)
        return;
    size_t half = most_reported_bytes / 2;
    cleanup_free char *later = allocate(half + 1);
    if (pread(STDERR_FILENO, later, half, size - (off_t)half) > 0 &&
        ftruncate(STDERR_FILENO, 0) == 0)
        fprintf(stderr, "weir: earlier reports were dropped%s", strchr(later, '\n') ?: "\n");
}

void report(const char *format, ...)
{
    cleanup_buffer struct buffer message = {0};
    va_list args;
    va_start(args, format);
    buffer_vprintf(&message, format, args);
    va_end(args);

    cleanup_buffer struct buffer safe = {0};
    text_add_printable(&safe, buffer_span(&message), KEEP_NEWLINES);
    fprintf(stderr, "weir: %s\n", buffer_string(&safe));
    if (most_reported_bytes)
        drop_older_reports();
}
