/* Requests that end without a proper answer. Whoever waits gets an error, never silence. */
#pragma once

#include "mcp-proxy/state.h"

/* For an answer that came and cannot be used, because of `fault`. Takes NULL too. */
void request_fail_for_answer(struct conversation *conversation, struct request *request,
                             const char *fault);
/* Its sender no longer waits. Returns whether the other side has it, and so should be told. */
bool request_cancel(struct conversation *conversation, struct request *request);

/* For text that is no message, or the two ends of one that is too long. */
void take_garbled_from_client(struct conversation *conversation, way_id way, struct span start,
                              struct span end, bool too_long);
/* `fault` is NULL if it is too long. */
void take_garbled_from_server(struct conversation *conversation, way_id way, struct span start,
                              struct span end, const char *fault);

static inline bool awaits_answer(const struct request *request)
{
    return request && (request->stage == STAGE_SENT || request->stage == STAGE_CANCELLED);
}
