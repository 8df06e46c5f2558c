/* What `weir log why` and `weir policy replay` share: monitors that follow a snapshot, and the JSON
 * in which both report. */
#pragma once

#include "broker/session/decision/ruling.h"

/* Starts empty monitors: a counterfactual too, if any session observed. Call hindsight_end even if
 * this fails. */
bool hindsight_start(struct pasts *pasts, struct snapshot *snapshot, const struct policy *policy,
                     struct error *err) MUST_CHECK;
void hindsight_end(struct pasts *pasts);

/* `overlooked` is as in note_is_overlooked. `ruling` is NULL if none was made on the request. */
void hindsight_verdict(const struct pasts *pasts, const struct policy_event *request,
                       const struct ruling *ruling, bool allowed, bool overlooked);
void hindsight_outcome(const struct pasts *pasts, const struct policy_event *outcome,
                       bool overlooked);

/* These return a new reference. */

/* Of any bytes. */
json_t *json_of_text(const char *text);
/* As in the views. */
json_t *json_of_time(int64_t microseconds);
/* An object with `id`, `time`, `session`, `agent`, `action` and `summary`. */
json_t *json_of_entry(const struct past_event *entry);
json_t *json_of_rule_ids(const struct policy_decision *decision);
json_t *json_of_strings(struct value set);
