/* The user's key for seals: Ed25519, kept in Weir's state. */
#pragma once

#include "common/buffer.h"
#include "common/text/digest.h"

#define KEYS_FOLDER "keys"

enum {
    PUBLIC_KEY_BYTES = 44,
    KEY_ID_DIGITS = 16,
};

struct public_key {
    char der[PUBLIC_KEY_BYTES]; /* a SubjectPublicKeyInfo */
    char id[KEY_ID_DIGITS + 1]; /* the start of its SHA-256 */
};

/* Reads the next public key in PEM, and moves `*rest` past it. Returns 1, 0 if there is none, or -1
 * if it is garbled or not for Ed25519. */
int public_key_from_pem(struct public_key *key, struct span *rest);
void public_key_add_pem(struct buffer *out, const struct public_key *key);
bool public_key_signed(const struct public_key *key, struct span message, struct span signature);

/* A child of a fork finds it wiped. */
struct seal_key;

enum if_absent {
    MAKE_IF_ABSENT,
    FAIL_IF_ABSENT, /* with ENOENT */
};

/* A file in the folder of keys. `state_root` may be NULL, to find it from the environment. */
const char *seal_key_file(const char *state_root, const char *name, struct arena *arena,
                          struct error *err);
struct seal_key *seal_key_open(const char *state_root, enum if_absent if_absent, struct error *err);
void seal_key_close(struct seal_key **key);
#define cleanup_seal_key CLEANUP(seal_key_close)

const struct public_key *seal_key_public(const struct seal_key *key);

/* Appends the signature. */
bool seal_key_sign(const struct seal_key *key, struct span message, struct buffer *out,
                   struct error *err) MUST_CHECK;
/* An HMAC, which only this key can make or check. */
void seal_key_code(const struct seal_key *key, struct span message,
                   unsigned char code[DIGEST_BYTES]);
