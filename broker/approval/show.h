/* Prompts and grants as text for a person. All of it is printable ASCII, so no character can pass
 * for another, and no line is wider than `columns`, so none can pass for one of Weir's own. */
#pragma once

#include <jansson.h>

#include "common/buffer.h"

/* Each takes an item of desk_prompts or desk_grants, and leaves nothing of its request out. */
void show_prompt(struct buffer *out, json_t *prompt, size_t columns);
void show_grant(struct buffer *out, json_t *grant, size_t columns);

/* The same of a prompt, less what changes as it waits, as [label, text] pairs that are not escaped.
 */
json_t *show_prompt_rows(json_t *prompt);
