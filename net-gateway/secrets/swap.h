/* Puts secrets in the place of their placeholders, and signs for AWS. Pure. Both steps are only for
 * a request that goes over TLS. */
#pragma once

#include <time.h>

#include "net-gateway/secrets/scrub.h"

struct secret_needs {
    uint64_t secrets; /* listed for this host, and with a placeholder where it is swapped */
    bool whole_body;  /* a signature must cover it */
};

/* Fails, with fail_http, on a kind of AWS signature that cannot be made again. */
bool swap_find(const struct request *request, struct endpoint to,
               const struct network_settings *network, struct secret_needs *needs,
               struct arena *arena, struct error *err) MUST_CHECK;

/* `request` is otherwise ready to send. `body` is all of it if `needs.whole_body` is set. Tells
 * `scrubber` of each spelling that it sends. */
bool swap_apply(struct request *request, const struct network_settings *network,
                struct secret_needs needs, struct secret_values values, struct span body,
                time_t now, struct scrubber *scrubber, struct arena *arena,
                struct error *err) MUST_CHECK;
