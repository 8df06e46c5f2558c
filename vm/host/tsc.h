/* Measures the host's time-stamp counter. */
#pragma once

#include <stdint.h>

/* The rate of this processor's time-stamp counter, which an emulated guest reads as its own. */
int64_t tsc_measure_kilohertz(void);
