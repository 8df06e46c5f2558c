/* The most that a session may use: the `limits` of its settings. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum ceiling {
    CEILING_MEMORY,    /* bytes */
    CEILING_PROCESSES, /* and threads */
    CEILING_CPUS,
    CEILING_DISK, /* bytes */
    CEILING_TIME, /* seconds */
    CEILING_COUNT,
};

struct ceilings {
    int64_t most[CEILING_COUNT]; /* 0 for none */
    bool asked[CEILING_COUNT];   /* it is no default, so it must be enforced */
};

/* Its key in `limits`. */
static inline const char *ceiling_name(enum ceiling ceiling)
{
    return (const char *const[]){"memory", "processes", "cpus", "disk", "time"}[ceiling];
}
