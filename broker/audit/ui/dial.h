/* Follows one gauge through a stretch of events, and keeps a line of points for each of its keys.
 * It is read after each event that could move it, and when that event leaves its window. */
#pragma once

#include <jansson.h>

#include "policy-lang/explain/gauges.h"

/* What the dials of one chart share. Clocks are the history's. */
struct pace {
    int64_t start;       /* the clock from which points are wanted */
    int64_t wall_offset; /* from the clock to the date, at the latest event */
    /* A reading is put off unless one of these has passed since the last. */
    int64_t least_positions;
    int64_t least_time;
};

/* Set the first four members. */
struct dial {
    const struct gauge *gauge;
    const struct policy *policy;
    struct monitor *monitor;
    const struct pace *pace;

    VEC(struct line) lines;
    bool dropped_lines;
    VEC(int64_t) lapses; /* when events leave the window, from `next_lapse` on */
    size_t next_lapse;
    bool has_started;
    size_t points;         /* in all lines, dropped ones too */
    int64_t position;      /* of the latest event that may count */
    int64_t read_at;       /* the clock of the latest reading */
    int64_t read_position; /* the position then */
    bool is_behind;        /* a reading was put off */
};

/* Before the monitor observes an event at that time. */
void dial_advance(struct dial *dial, int64_t clock);
/* Then, if it is a request that comes to the gauge. `refused` is by the gauge's rule. */
void dial_on_request(struct dial *dial, const struct policy_event *request, bool refused,
                     struct arena *arena);
/* After the monitor has observed an event that may count. */
void dial_on_event(struct dial *dial, const struct policy_event *event);
/* Adds a budget, as docs/reference/ui.md has it, for each line. */
void dial_finish(struct dial *dial, int64_t clock, json_t *budgets);
/* When an event next leaves the window, or INT64_MAX. */
int64_t dial_next_lapse(const struct dial *dial);
void dial_free(struct dial *dial);
