/* Fields of the files in /proc. Pure. */
#pragma once

#include <sys/types.h>

#include "common/buffer.h"

/* What follows "key:" on any line but the first of a file such as /proc/PID/status, or NULL. */
const char *proc_value(const struct buffer *text, const char *key);

/* A set there, such as "SigPnd". Bit N - 1 is for signal N. */
uint64_t proc_signals(const struct buffer *status, const char *key);

/* Where a field of /proc/PID/stat starts, or NULL. `number` is as in proc(5), and at least 3. */
const char *proc_stat_field(const char *line, int number);

/* From a value such as "12 kB". Sums of these do not overflow. */
int64_t proc_bytes(const char *value);

/* For a line of /proc/PID/maps. */
bool mapping_is_shared(const char *line);

/* The device of a mount in the text of /proc/PID/mountinfo, or 0. */
dev_t mountinfo_device(const char *text, uint64_t mount);
