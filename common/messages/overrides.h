/* Variables with which a program can be made to do other than its arguments say: to run nothing,
 * or to load other code. A set of them is a number, with a bit for each. */
#pragma once

#include <stdint.h>

enum {
    OVERRIDE_COUNT = 32,
};
typedef uint32_t override_set;

/* Those that `env` sets, but for any that `usual` has with the same value. Both end with NULL. */
override_set overrides_in(const char *const *env, const char *const *usual);
/* The one that an option of the dynamic loader stands for, or none. */
override_set override_of_loader_option(const char *option);
/* Of the bit `index`. It has a `*` where it stands for several. */
const char *override_name(int index);
