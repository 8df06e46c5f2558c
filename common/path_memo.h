/* Spares path_resolve from asking about the same folders again and again. */
#pragma once

#include <stdbool.h>

/* Until it is switched off, the calling thread takes an entry that it has found to be no link to
 * stay so. Only for a step that is over in a moment, and removes or renames nothing. */
void path_remember(bool is_on);
