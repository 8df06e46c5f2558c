/* Runs every case, or the one named. --list prints their names. */
#include <stdarg.h>
#include <stdio.h>

#include "common/memory.h"
#include "common/span.h"
#include "tests/unit/check.h"

struct test_case {
    const char *name;
    void (*run)(void);
};

static VEC(struct test_case) cases;

void check_register(const char *name, void (*run)(void))
{
    vec_push(&cases, (struct test_case){name, run});
}

void check_fail(const char *file, int line, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    fprintf(stderr, "%s:%d: ", file, line);
    vfprintf(stderr, format, args);
    fputc('\n', stderr);
    va_end(args);
    _exit(1);
}

void check_skip(const char *why)
{
    fprintf(stderr, "%s\n", why);
    _exit(77);
}

void check_string(const char *file, int line, const char *actual, const char *expected)
{
    if (!actual || !string_equal(actual, expected))
        check_fail(file, line, "expected «%s», got «%s»", expected, actual ? actual : "NULL");
}

void check_contains(const char *file, int line, const char *text, const char *part)
{
    if (!text || !strstr(text, part))
        check_fail(file, line, "«%s» is not in «%s»", part, text ? text : "NULL");
}

void check_int(const char *file, int line, int64_t actual, int64_t expected)
{
    if (actual != expected)
        check_fail(file, line, "expected %lld, got %lld", (long long)expected, (long long)actual);
}

uint64_t check_random(uint64_t *seed, uint64_t bound)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (*seed >> 32) % bound;
}

int main(int argc, char **argv)
{
    const char *chosen = argc > 1 ? argv[1] : NULL;
    if (chosen && string_equal(chosen, "--list")) {
        VEC_EACH (test, &cases)
            puts(test->name);
        return 0;
    }
    int ran = 0;
    VEC_EACH (test, &cases) {
        if (chosen && !string_equal(chosen, test->name))
            continue;
        test->run();
        ran++;
    }
    printf("%d passed, 0 failed\n", ran);
    return ran == 0;
}
