/* Runs the system's git, with no hooks, and never in a git folder that the agent could write. */
#pragma once

#include "broker/review/git/repository.h"

enum git_place_kind {
    IN_REAL,       /* with the user's settings */
    IN_UNVERIFIED, /* the scratch repository, with copies of the agent's object files */
    IN_VERIFIED,   /* the same, with only what has been hashed and checked */
};

struct git_run {
    enum git_place_kind place;
    struct span input;
    const char *input_file; /* in place of `input` */
    const char *index;      /* in place of the repository's own */
    struct buffer *output;  /* or NULL */
};

bool run_git_with(const struct repository *repository, struct git_run run, const char *const *words,
                  struct error *err) MUST_CHECK;
#define run_git(repository, run, err, ...) \
    run_git_with(repository, run, (const char *const[]){__VA_ARGS__, NULL}, err)

/* Makes the scratch repository, unless it is there. It can read the real one's objects. */
bool git_scratch_make(struct repository *repository, struct error *err) MUST_CHECK;
const char *scratch_path(const struct repository *repository, const char *name);
void scratch_remove_all(const struct review *review);
