/* Fields of the files in /proc. Pure. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Where a field of /proc/PID/stat starts, or NULL. `number` is as in proc(5), and at least 3. */
const char *proc_stat_field(const char *line, int number);

/* From a value such as "12 kB". Sums of these do not overflow. */
int64_t proc_bytes(const char *value);

/* For a line of /proc/PID/maps. */
bool mapping_is_shared(const char *line);

/* The device of a mount in the text of /proc/PID/mountinfo, or 0. */
dev_t mountinfo_device(const char *text, uint64_t mount);
