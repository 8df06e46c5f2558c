/* What an auditor brings to check a history against: files of heads, and the keys to trust. */
#pragma once

#include "broker/history/seal/seal_key.h"

/* Reads a text file, which may be a pipe. */
bool evidence_read(const char *path, struct buffer *text, struct error *err) MUST_CHECK;

struct trusted_key {
    struct public_key key;
    const char *file; /* or NULL for the user's own */
};

struct keyring {
    VEC(struct trusted_key) all;
};

/* The keys in `files`, the user's own, and those in the user's trusted.pem. */
bool keyring_load(struct keyring *ring, struct string_list files, struct arena *arena,
                  struct error *err) MUST_CHECK;
const struct trusted_key *keyring_find(const struct keyring *ring, struct span id);
