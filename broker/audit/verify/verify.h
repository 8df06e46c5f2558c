/* Checks that a history is as its sessions wrote it. docs/reference/integrity.md says what that
 * proves. */
#pragma once

#include "broker/audit/verify/heads.h"

struct verify_request {
    struct string_list key_files; /* to trust besides the user's own */
    struct string_list heads;     /* from `weir log head`, or files of them */
    bool shows_progress;          /* on stderr */
};

/* The seals that one key made. */
struct signer {
    const char *id;
    const char *file; /* that has the key, or NULL for the user's own */
    int64_t seals;
    int64_t first; /* of them */
};

struct verification {
    struct finding finding; /* the first. The rest is complete only if there is none */
    const char *identity;
    struct origin origin;
    struct head head;       /* the last record that was checked */
    int64_t sealed_through; /* the last seal, or 0 */
    int64_t sessions;
    int64_t finished_sessions; /* which sealed their own end */
    struct head_counts heads;
    struct signer *signers;
    size_t signer_count;
};

/* Fails only if it cannot tell. It uses every processor if the process has opened no history yet.
 */
bool verify_history(const char *path, const struct verify_request *request,
                    struct verification *result, struct arena *arena, struct error *err) MUST_CHECK;
