/* The one error convention: a function that can fail takes a last `struct error *`, and on failure
 * fills it and returns false, NULL or -1. A message names the operation, the object and, where
 * there is one, the remedy. It starts in lower case and has no final newline. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define MUST_CHECK __attribute__((warn_unused_result))

/* Exit statuses of `weir run` that are not the command's own. */
enum {
    EXIT_WEIR_FAILED = 125,
    EXIT_REFUSED = 126,
    EXIT_NOT_FOUND = 127,
};

struct error {
    int code; /* errno, or 0 where no system call failed */
    char message[2048];
};

void error_set(struct error *err, const char *format, ...) PRINTF_LIKE(2);
void error_set_errno(struct error *err, const char *format, ...) PRINTF_LIKE(2);
void error_prepend(struct error *err, const char *format, ...) PRINTF_LIKE(2);
void error_append(struct error *err, const char *format, ...) PRINTF_LIKE(2);

static inline bool error_false(void)
{
    return false;
}

/* Each evaluates to false, for `return fail(err, ...)`. */
#define fail(err, ...) (error_set(err, __VA_ARGS__), error_false())
/* Adds ": " and the text of errno. */
#define fail_errno(err, ...) (error_set_errno(err, __VA_ARGS__), error_false())
/* Puts "context: " before the message that a callee has set. */
#define fail_within(err, ...) (error_prepend(err, __VA_ARGS__), error_false())

/* Prints "weir: message" on stderr, with terminal control characters made harmless. */
void report(const char *format, ...) PRINTF_LIKE(1);
/* For a process whose stderr is its own file, open to read and append: from now on, a report that
 * takes that past `bytes` drops the older half. */
void report_keep_within(size_t bytes);
