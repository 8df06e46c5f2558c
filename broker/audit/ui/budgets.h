/* How much of each budget was in use over time, by the policy's own counts and sums. */
#pragma once

#include <jansson.h>

#include "broker/audit/finder.h"

/* The answer to /api/budgets in docs/ui.md, or NULL. */
json_t *budgets_chart(struct finder *finder, const struct selection *selection, struct error *err);
