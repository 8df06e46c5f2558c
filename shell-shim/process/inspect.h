/* Looks into other processes: their memory, their descriptors and their files in /proc. */
#pragma once

#include <sys/types.h>

#include "common/arena.h"
#include "common/buffer.h"

enum {
    SMALLEST_PAGE = 4096
};

/* These move all the bytes, or fail and set errno. */
bool memory_read(pid_t pid, uint64_t address, void *bytes, size_t size);
bool memory_write(pid_t pid, uint64_t address, const void *bytes, size_t size);

struct proc_path {
    char text[48];
};

struct proc_path proc_path(pid_t pid, const char *entry);
/* A path that leads to the file of one of this process's descriptors. */
struct proc_path own_fd_path(int fd);
/* Replaces `text` with a file of /proc/PID. Sets errno. */
bool proc_read(pid_t pid, const char *entry, struct buffer *text);
/* The text of a link there, or NULL with errno. */
const char *proc_link(pid_t pid, const char *entry, struct arena *arena);
/* The name that the kernel has for the process, which it can choose; or "". */
const char *proc_name(pid_t pid, struct arena *arena);
/* The next id in a listing of /proc or of /proc/PID/task. After the last, or for NULL, it is 0, and
 * errno tells whether the listing is whole. */
pid_t proc_next_id(DIR *listing);
/* A number in /proc/PID/status, such as "Tgid", or -1. */
long proc_status(pid_t pid, const char *key);
/* For a process that has no handlers, as after an exec: whether it would die if it ran. */
bool has_fatal_signal_pending(pid_t pid);
/* False once it has exited. A process's first thread then lingers until the others have too. */
bool thread_has_memory(pid_t thread);
/* A copy of one of a thread's descriptors, or -1 with errno. */
int proc_take_fd(pid_t thread, int fd);
