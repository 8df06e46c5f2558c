/* The page and its data as one file, for `weir log export --format html`. */
#pragma once

#include <stdio.h>

#include "broker/audit/selection.h"

/* Fails before it writes anything if the selection has more actions than a page can show. */
bool ui_write_report(FILE *out, const char *history, const struct selection *selection,
                     struct error *err) MUST_CHECK;
