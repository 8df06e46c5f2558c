/* Explains a recorded verdict, by deciding the request again under the policy of its day. */
#pragma once

#include <jansson.h>

#include "broker/history/reading/snapshot.h"

/* Sets the latest action that was refused, or would have been, or 0. */
bool why_latest_refusal(struct snapshot *snapshot, int64_t *id, struct error *err) MUST_CHECK;
/* The object that docs/reference/why.md describes, or NULL. */
json_t *why_explain(struct snapshot *snapshot, int64_t id, struct error *err);
