/* Reads what a secret's source gives: a bare value, or JSON that holds one. */
#pragma once

#include "common/buffer.h"

enum {
    MAX_SOURCE_BYTES = 32 << 10,
    MAX_VALUE_BYTES = 16 << 10,
};

/* All zeroes is none. Each string is printable ASCII. */
struct credential {
    char *value;
    char *key_id;    /* for AWS, else "" */
    char *session;   /* for AWS, or "" */
    int64_t expires; /* in seconds since 1970, or 0 if the source does not say */
};

/* Where an AWS source gives only the secret key, the rest. Either may be NULL. */
struct aws_defaults {
    const char *key_id;
    const char *session;
};

/* `aws` is NULL for any other kind of secret. An error never quotes `text`. */
bool credential_parse(struct credential *credential, struct span text,
                      const struct aws_defaults *aws, int64_t now, struct error *err) MUST_CHECK;
bool credential_equal(const struct credential *a, const struct credential *b);
/* Wipes it. */
void credential_free(struct credential *credential);
