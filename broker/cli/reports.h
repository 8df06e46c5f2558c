/* Prints a command's findings, with the agent's text made harmless. */
#pragma once

#include <jansson.h>

#include "common/error.h"
#include "policy-lang/value.h"

/* Prints a line. */
void say(int indent, const char *format, ...) PRINTF_LIKE(2);
/* Each prints one line of JSON. */
void report_as_json(json_t *object);
void report_value(struct value record);
void report_why(json_t *why);
void report_rerun(json_t *row);
