/* Learns from inotify of the reads that rules mention, and sends MESSAGE_FS_SEEN for them. The
 * kernel queues an open's event before the call returns, so emptying the queue before each request
 * puts a read ahead of its reader's next action. It does not say who read.
 *
 * Each function takes NULL, which stands for a policy that names no read. */
#pragma once

#include "common/messages/protocol.h"
#include "shell-shim/reads/regions.h"

struct reads;

/* Sets `*reads`, which lasts as long as the process. `root` is that of the sandbox's files, and
 * `sides` has enum read_side's. A later fault is sent as MESSAGE_FAILED, ahead of any request. */
bool reads_start(struct reads **reads, const struct plan *plan, int root, unsigned sides,
                 struct channel *out, struct error *err) MUST_CHECK;

/* At a fault, the shim kills the whole sandbox. The warden names a process to stop instead. */
void reads_set_reader(struct reads *reads, pid_t reader);

/* What to poll, or -1. */
int reads_fd(const struct reads *reads);
/* Milliseconds until reads_serve is due even if nothing happens, or -1. */
int reads_timeout(const struct reads *reads);
/* After each poll, just before the channel is flushed. */
void reads_serve(struct reads *reads, bool is_ready);

/* Reports all reads so far. */
void reads_collect(struct reads *reads);
/* The same, before a decision. After that, a repeated read gets a new record. */
void reads_catch_up(struct reads *reads);
/* While nothing runs in the sandbox, no read counts, and nothing wakes the caller. */
void reads_set_idle(struct reads *reads, bool is_idle);
