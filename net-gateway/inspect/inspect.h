/* Works out what the broker is asked about an HTTP request, and masks what must not leave. Pure.
 * Errors are made with fail_http. */
#pragma once

#include "net-gateway/inspect/effect.h"
#include "net-gateway/mcp/recognise.h"
#include "net-gateway/secrets/swap.h"

enum {
    MAX_SCANNED_BYTES = 16 << 20
};

struct inspection {
    struct net_request asked; /* its endpoint and scheme are set first */
    struct target target;
    struct secret_needs needs;
    unsigned masked;
    enum recognised mcp;
    const struct mcp_server *server; /* that is configured at its endpoint, or NULL */
    bool effect_found;
    size_t effect_tried; /* the size of the body at the last look */
};

bool request_is_grpc(const struct request *request);

bool inspect_head(struct inspection *inspection, struct request *request,
                  const struct gateway_setup *setup, struct arena *arena,
                  struct error *err) MUST_CHECK;
/* In its place, for a head that did not parse: sets what there is to record. */
void inspect_faulty(struct inspection *inspection, struct request *request, struct arena *arena);

/* With as much of the body as has come, until it sets `*ready`. */
bool inspect_body(struct inspection *inspection, struct request *request, struct buffer *body,
                  enum body_extent extent, const struct gateway_setup *setup, bool *ready,
                  struct arena *arena, struct error *err) MUST_CHECK;
