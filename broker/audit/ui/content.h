/* What the page shows of a history, as the JSON in docs/reference/ui.md. The server and an exported
 * file share it. Each function returns a new reference, or NULL after a failure. */
#pragma once

#include <jansson.h>

#include "broker/audit/finder.h"
#include "broker/audit/ui/extract.h"

json_t *content_overview(struct finder *finder, bool can_answer, struct error *err);

/* A row of `actions`, without an input or output that is too long for a list. */
json_t *content_abridged(sqlite3_stmt *row);
/* At most `page.most`, oldest first. `*more` tells whether others lie beyond them. */
json_t *content_actions(struct finder *finder, const struct selection *selection, struct page page,
                        bool *more, struct error *err);

/* These fail with the code ENOENT if there is nothing to show for `id`. */
json_t *content_detail(struct finder *finder, int64_t id, struct error *err);
json_t *content_why(struct finder *finder, int64_t id, struct error *err);

/* content_why, without what it would tell of actions that `extract` lacks. */
json_t *content_why_within(struct finder *finder, int64_t id, const struct extract *extract,
                           struct error *err);

/* Its files, then the bundled macros; or none, if the history has no such policy. */
json_t *content_policy(struct finder *finder, const char *hash, struct error *err);

/* What the page shows of that row of `sessions` or `approvals`, or JSON's null. */
json_t *content_session(struct finder *finder, const char *id, struct error *err);
json_t *content_approval(struct finder *finder, int64_t id, struct error *err);
