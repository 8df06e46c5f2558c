/* How much of each budget was in use over time, by the policy's own counts and sums. */
#pragma once

#include <jansson.h>

#include "broker/audit/finder.h"
#include "broker/audit/ui/extract.h"

/* The answer to /api/budgets in docs/reference/ui.md, or NULL. With an `extract`, only its sessions
 * give policies, and only its requests give keys. */
json_t *budgets_chart(struct finder *finder, const struct selection *selection,
                      const struct extract *extract, struct error *err);
