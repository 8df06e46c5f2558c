/* A head names a record of a history by its hash. Kept elsewhere, it shows later that nothing up to
 * there has gone. It is the word weir-head:IDENTITY:SEQ:HASH, which any text may surround. */
#pragma once

#include "broker/audit/verify/origin.h"
#include "broker/history/seal/seals.h"

struct saved_head {
    char identity[IDENTITY_DIGITS + 1];
    int64_t seq;
    char hash[2 * DIGEST_BYTES + 1];
};

const char *head_word(const char *identity, const struct head *head, struct arena *arena);

/* Reads the next head in `*rest`, and moves past it. Returns 1, 0 if there is none, or -1 if one is
 * cut short or garbled. */
int head_parse(struct span *rest, struct saved_head *head);

struct head_counts {
    int64_t matched, latest; /* how many, and the last record that one of them names */
    int64_t pruned;          /* these name a record that is gone */
};

/* Each of `given` is a head, or a file with any number of them. Those of other histories are
 * skipped, but one in each file must be of this one. `last` is its last record. */
bool heads_check(struct history *history, struct string_list given, const struct origin *origin,
                 int64_t last, struct head_counts *counts, struct finding *finding,
                 struct error *err) MUST_CHECK;
