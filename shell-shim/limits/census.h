/* The sandbox's processes, as its own /proc lists them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "common/memory.h"

typedef VEC(pid_t) pid_vec;

/* Adds all but the shim. Returns false if some may be missing. */
bool census_list(pid_vec *pids);
/* With zombies and the shim's own. It stops counting once it is past `enough`. */
int64_t census_count_threads(int64_t enough);
/* The id that was given out last, which any fork changes. */
pid_t census_newest(void);
