/* Questions that take a yes or a no. */
#pragma once

#include <stdbool.h>

/* Asks on the terminal. Without one, it prints nothing and the answer is no. */
bool user_agrees(const char *question);
