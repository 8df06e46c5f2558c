/* Gets one request to a collector, trying again as the OTLP specification says. */
#pragma once

#include "broker/audit/export/destination.h"

struct courier {
    struct otlp_destination *destination;
    struct poster *poster;
    int64_t patience; /* seconds for which to try one request, or -1 for ever */
    bool has_delivered;
    bool had_to_wait; /* for the last request */
};

enum delivery {
    DELIVERED, /* though `answer` may say that some events were rejected */
    DELIVERY_TOO_LARGE,
    DELIVERY_INVALID, /* the collector will never take this request */
    DELIVERY_REFUSED, /* any other answer that OTLP has no retry for */
    DELIVERY_FAILED,  /* patience is at an end, or the settings have never worked */
};

struct errand {
    struct buffer request;
    /* If set, a refusal is part of an outage, and this makes a new request to try next. */
    void (*renew)(struct errand *errand);
};

/* Reports when an outage begins and ends. Sets `err` unless it is delivered. */
enum delivery courier_deliver(struct courier *courier, struct errand *errand,
                              struct otlp_answer *answer, struct arena *arena, struct error *err);
