/* Signs again, with AWS Signature Version 4, what a client signed with a placeholder. Pure. Errors
 * are made with fail_http. */
#pragma once

#include <time.h>

#include "net-gateway/secrets/scrub.h"

/* What is kept of the client's signature. */
struct sigv4_claim {
    const char *region; /* NULL if the request is not signed with the placeholder */
    const char *service;
    const char *signed_headers; /* ";name;name;" */
    bool needs_body;            /* no header gives its hash */
};

/* Fails on a signature with `placeholder` that cannot be made again. */
bool sigv4_read(const struct request *request, const char *placeholder, struct sigv4_claim *claim,
                struct arena *arena, struct error *err) MUST_CHECK;

/* Sets Authorization, X-Amz-Date and X-Amz-Security-Token. Host must be sent as `authority`. */
void sigv4_sign(struct request *request, const struct sigv4_claim *claim,
                const struct secret_value *secret, struct span body, time_t now,
                struct scrubber *scrubber, struct arena *arena);
