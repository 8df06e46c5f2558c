/* Why an allowed command may have failed: it names a file or a port of this machine that the
 * sandbox lacks. No record says so, since no rule had a say, so today's settings are asked. */
#pragma once

#include <jansson.h>

#include "broker/cli/log/log.h"
#include "broker/cli/survey.h"
#include "broker/history/reading/snapshot.h"

/* Set the first three, and zero the rest. */
struct lacks {
    struct snapshot *snapshot;
    const struct log_source *source;
    struct arena *arena;
    enum {
        SURVEY_UNTRIED,
        SURVEY_OPEN,
        SURVEY_FAILED
    } state;
    struct survey survey;
};

void lacks_close(struct lacks *lacks);
#define cleanup_lacks CLEANUP(lacks_close)

/* Appends a sentence to the array `found` for each thing that the action lacked. */
bool lacks_explain(struct lacks *lacks, int64_t id, json_t *found, struct error *err) MUST_CHECK;
/* `*id` is the latest refusal, or 0. If a later session has a recent command that lacked something,
 * it becomes that. */
bool lacks_find_latest(struct lacks *lacks, int64_t *id, struct error *err) MUST_CHECK;
