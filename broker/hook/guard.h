/* An agent runs the tool if its hook crashes, takes too long, or exits with any status but 2. This
 * turns each of those into that status, with a reason on stderr. */
#pragma once

#include <stdint.h>

enum {
    EXIT_BLOCK = 2,
    PATIENCE_SECONDS = 10,
    MOST_TIMEOUT_SECONDS = 86400,
};

void guard_start(void);
/* The hook ends this long after it started, at the latest. */
void guard_set_timeout(int64_t milliseconds);
/* What each reason is followed by from now on. */
void guard_set_consequence(const char *consequence);

/* Each names the `reason` that is given if time runs out before the next call. After the first,
 * that is within PATIENCE_SECONDS. */
void guard_expect_soon(const char *reason);
void guard_expect(const char *reason);

void guard_block(const char *reason) __attribute__((noreturn));
