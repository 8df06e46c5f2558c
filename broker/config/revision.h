/* A later version of a running session's rules: its policy, and the grammars that go with it. */
#pragma once

#include "broker/config/config.h"

struct revision {
    struct config config; /* of which only the rules and the inputs count */
    struct arena arena;
};

/* Takes NULL too. */
void revision_free(struct revision *revision);

static inline void revision_release(struct revision **revision)
{
    revision_free(*revision);
}
#define cleanup_revision CLEANUP(revision_release)

/* Whether its policies or grammars differ from those of `config`, in name or text. */
bool revision_differs(const struct revision *revision, const struct config *config);
/* Fails if the settings differ in more than which files hold the rules. */
bool revision_check_settings(const struct revision *revision, const struct config *config,
                             struct error *err) MUST_CHECK;
/* Makes `config`, a copy that nobody frees, borrow the rules. */
void revision_lend(const struct revision *revision, struct config *config);

/* For another process: a file in memory, or -1. Any number may unpack it at once. */
int revision_pack(const struct revision *revision, struct error *err);
struct revision *revision_unpack(int packed, const struct config_flags *flags, struct error *err);
