/* The unit test harness. A file defines cases with TEST; unit_main.c runs them. */
#pragma once

#include <stdint.h>

#include "common/error.h"

void check_register(const char *name, void (*run)(void));
_Noreturn void check_fail(const char *file, int line, const char *format, ...) PRINTF_LIKE(3);
/* Ends the test program with status 77, which the runner reports as skipped. */
_Noreturn void check_skip(const char *why);
void check_string(const char *file, int line, const char *actual, const char *expected);
void check_contains(const char *file, int line, const char *text, const char *part);
void check_int(const char *file, int line, int64_t actual, int64_t expected);

/* A seeded generator for property tests: a number below `bound`. */
uint64_t check_random(uint64_t *seed, uint64_t bound);

#define TEST(name)                                                 \
    static void name(void);                                        \
    __attribute__((constructor)) static void register_##name(void) \
    {                                                              \
        check_register(#name, name);                               \
    }                                                              \
    static void name(void)

#define FAIL(...) check_fail(__FILE__, __LINE__, __VA_ARGS__)
#define CHECK(condition) ((condition) ? (void)0 : FAIL("not true: %s", #condition))
/* For a call that takes `&err`. */
#define CHECK_OK(call, err) ((call) ? (void)0 : FAIL("%s", (err).message))
#define CHECK_INT(actual, expected) check_int(__FILE__, __LINE__, actual, expected)
#define CHECK_STRING(actual, expected) check_string(__FILE__, __LINE__, actual, expected)
#define CHECK_CONTAINS(text, part) check_contains(__FILE__, __LINE__, text, part)

/* A loop in which `item` is each of the strings in turn. */
// NOLINTBEGIN(bugprone-macro-parentheses): `item` is a declarator
#define EACH_STRING(item, ...)                                                       \
    for (const char *const *rest_ = (const char *const[]){__VA_ARGS__, NULL}, *item; \
         (item = *rest_); rest_++)
// NOLINTEND(bugprone-macro-parentheses)
