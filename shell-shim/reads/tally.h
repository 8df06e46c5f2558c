/* Tells the broker of reads: of each path once between two decisions, so a loop cannot flood it. */
#pragma once

#include "common/messages/protocol.h"

struct tally {
    struct channel *out;
    bool is_idle;      /* nothing runs in the sandbox, so whatever happens is the host's doing */
    void *told;        /* a tsearch tree, by path */
    string_vec unsent; /* which live in that, oldest first */
};

void tally_add(struct tally *tally, const char *path);
bool tally_has(const struct tally *tally, const char *path);
void tally_send(struct tally *tally);
/* No more than the channel has room for. While its sender waits, the kernel's queue overflows. */
void tally_send_some(struct tally *tally);
/* Sends all, before a decision. A path that was still being read long after its record gets
 * another, or a window could close on a read that is recent. */
void tally_settle(struct tally *tally);
