#pragma once

/* Asks the scheduler to run the calling thread sooner when it wakes, for no greater share of the
 * processor. Linux 6.12 and later do; others ignore it. Children inherit it. */
void prefer_prompt_wakeups(void);
