/* Seals: records in which a user's key signs the chain so far. docs/reference/integrity.md has the
 * format.
 *
 * A seal names the same key's previous one only if that still fits the chain, which the signer can
 * tell quickly from its tag. So a valid signature vouches for all the seals that it leads back to,
 * and no session signs over a rewritten past unnoticed. */
#pragma once

#include "broker/history/history.h"
#include "broker/history/seal/seal_key.h"

enum {
    RECORDS_BETWEEN_SEALS = 10000,
    SECONDS_BETWEEN_SEALS = 5,
};

/* Whether the next record must be a seal, however recent the last one is. */
bool seal_must_follow(const struct record *record);
/* Whether it must be one since the seal at `latest` is so far back. */
bool seal_is_overdue(const struct record *record, int64_t latest);

/* Loads the user's key, or makes it, and derives the history's `token_key` from it. `state_root`
 * may be NULL, to find it from the environment. */
bool seals_load_key(struct history *history, const char *state_root, struct error *err) MUST_CHECK;
/* For history_append. It appends a seal if one is due. */
bool seals_follow(struct history *history, const struct record *record,
                  struct error *err) MUST_CHECK;
/* Under the lock. `session` is the writer's, or 0. */
bool seals_append(struct history *history, int64_t session, struct error *err) MUST_CHECK;

/* The parts of a seal's body. They are in base64, and point into it. */
struct seal {
    struct span previous; /* the hash of the record that `link` names, or empty */
    struct span signature;
    struct span tag;
};

bool seal_parse(const struct record *record, struct seal *seal) MUST_CHECK;
/* What is signed. `covered` is the hash of the record before it. */
void seal_add_statement(struct buffer *out, const char *identity, const struct record *record,
                        struct span previous, const unsigned char covered[DIGEST_BYTES]);
