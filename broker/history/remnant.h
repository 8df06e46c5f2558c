/* What is left of the records up to a prune's cut. The chain cannot vouch for those that were kept,
 * so the note of the prune's record lists each with a fingerprint. */
#pragma once

#include "broker/history/pruned.h"

enum {
    FINGERPRINT_DIGITS = 32
};

struct kept_record {
    int64_t seq;
    char fingerprint[FINGERPRINT_DIGITS + 1];
};

/* In order of `seq`. */
typedef VEC(struct kept_record) kept_records;

/* Fingerprints the record `seq` as it is stored: its hash and its columns' types too. */
bool remnant_take(struct history *history, int64_t seq, struct kept_record *kept,
                  struct error *err) MUST_CHECK;
void remnant_add_note(struct buffer *out, const kept_records *kept);
/* False if it is malformed. */
bool remnant_parse_note(struct span note, kept_records *kept) MUST_CHECK;

/* A prune is recorded first, and then deletes from the oldest record on. This is the last that it
 * has come to, or `pruned->through` once it has finished. The chain is whole after it. */
bool remnant_read_progress(struct history *history, const struct pruned *pruned,
                           struct head *progress, struct error *err) MUST_CHECK;
bool remnant_save_progress(struct history *history, const struct pruned *pruned,
                           const struct head *progress, struct error *err) MUST_CHECK;
