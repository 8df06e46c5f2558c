/* Under a microVM the warden watches the host's files for reads: a guest would not hear of a file
 * that the host creates, and would take long to list a tree. The relay asks it for what it has seen
 * before passing on the guest's requests, which keeps a read ahead of the reader's next action. */
#pragma once

#include "shell-shim/reads/reads.h"

/* The warden's end. Both ends have -1 for a descriptor, and do nothing, if no rule names a read. */
struct read_reporter {
    struct channel relay;
    struct reads *reads;
};

/* Returns the relay's descriptor in `*theirs`. */
bool read_reporter_open(struct read_reporter *reporter, const struct plan *plan, int *theirs,
                        struct error *err) MUST_CHECK;
/* After each poll, of `relay` and of reads_fd. */
void read_reporter_serve(struct read_reporter *reporter, bool is_asked, bool has_events);

/* The relay's end. */
struct read_link {
    struct channel warden;
    struct channel *broker;
    int64_t errands; /* how many runs and file calls the guest has been sent */
    bool is_idle;
    bool is_caught_up; /* with the frames that have been read from the guest */
};

/* Passes on what the warden has sent by itself. */
bool read_link_pass(struct read_link *link, struct error *err) MUST_CHECK;
/* Before each of the broker's messages goes to the guest. */
bool read_link_on_broker(struct read_link *link, struct message message,
                         struct error *err) MUST_CHECK;
/* Before each of the guest's frames is decoded. */
bool read_link_on_guest(struct read_link *link, struct message frame, struct error *err) MUST_CHECK;
/* After a guest has failed, for what it read last. */
void read_link_salvage(struct read_link *link);
