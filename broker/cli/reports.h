/* Prints what `weir log why` and `weir policy replay` find in a history, with the agent's text made
 * harmless. */
#pragma once

#include <jansson.h>

#include "common/error.h"

/* Prints a line. */
void say(int indent, const char *format, ...) PRINTF_LIKE(2);
/* On one line. */
void report_as_json(json_t *object);
void report_why(json_t *why);
void report_rerun(json_t *row);
