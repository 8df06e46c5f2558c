/* The most that a session may use: the `limits` of its settings. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/buffer.h"

enum ceiling {
    CEILING_MEMORY,    /* bytes */
    CEILING_PROCESSES, /* and threads */
    CEILING_CPUS,
    CEILING_DISK, /* bytes */
    CEILING_TIME, /* seconds */
    CEILING_LOG,  /* bytes that it adds to the history */
    CEILING_COUNT,
};

struct ceilings {
    int64_t most[CEILING_COUNT]; /* 0 for none */
    bool asked[CEILING_COUNT];   /* it is no default, so it must be enforced */
};

/* Whether one of the two that a cgroup can enforce was asked for. */
static inline bool ceilings_ask_for_room(const struct ceilings *ceilings)
{
    return ceilings->asked[CEILING_MEMORY] || ceilings->asked[CEILING_PROCESSES];
}

/* Its key in `limits`. */
static inline const char *ceiling_name(enum ceiling ceiling)
{
    return (const char *const[]){"memory", "processes", "cpus", "disk", "time", "log"}[ceiling];
}

/* As a person would write it: "1.5G", "4096" or "1h 30m 0s". */
void ceiling_add_amount(struct buffer *out, enum ceiling ceiling, int64_t amount);

/* What a session must leave free of a file system, which has `free` bytes as it begins. */
int64_t disk_reserve(int64_t total, int64_t free);
