/* Gets one request to a collector, trying again as the OTLP specification says. */
#pragma once

#include "broker/audit/export/destination.h"

struct courier {
    const struct otlp_destination *destination;
    struct poster *poster;
    int64_t patience; /* seconds for which to try one request, or -1 for ever */
    bool has_delivered;
};

enum delivery {
    DELIVERED, /* though `answer` may say that some events were rejected */
    DELIVERY_TOO_LARGE,
    DELIVERY_INVALID, /* the collector will never take this request */
    DELIVERY_FAILED,
};

/* Reports when an outage begins and ends. Sets `err` unless it is delivered. */
enum delivery courier_deliver(struct courier *courier, struct span request,
                              struct otlp_answer *answer, struct arena *arena, struct error *err);
