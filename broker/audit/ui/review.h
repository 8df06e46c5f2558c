/* Prompts as the page shows them, and answers that hold only for what was shown. An id alone would
 * not do: a history that is deleted and begun again gives the same ids to other requests. */
#pragma once

#include "broker/approval/desk.h"

/* desk_glance, with `rows` and `shown` in each prompt, as docs/reference/ui.md has them. */
json_t *review_prompts(const char *history, struct error *err);

/* desk_answer, if the prompt still has that `shown`. Else it fails with DESK_NOT_FOUND. */
bool review_answer(const char *history, int64_t id, const char *shown, const struct answer *answer,
                   int64_t *waiting, struct error *err) MUST_CHECK;
