/* What the verbs of `weir approve` share with its dialogue on a terminal. */
#pragma once

#include "broker/approval/desks.h"

/* As "90s", "10m" or "2h". Returns milliseconds, or 0. */
int64_t approve_parse_time(const char *text);
/* Gives the answer, and says on stdout what comes of it. */
bool approve_answer(struct desk *desk, int64_t id, const struct answer *answer,
                    struct error *err) MUST_CHECK;

enum choice {
    CHOICE_UNCLEAR,
    CHOICE_ANSWER,
    CHOICE_SKIP,
    CHOICE_QUIT,
};

/* A line that the person has typed. For CHOICE_ANSWER, `answer` points into it. */
enum choice approve_understand(char *line, struct answer *answer);

/* Asks about each prompt in turn. With `wait`, it goes on until the person quits. */
bool approve_converse(struct desks *desks, bool wait, const char *by, struct error *err) MUST_CHECK;
