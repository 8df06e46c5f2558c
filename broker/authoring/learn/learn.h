/* Drafts a policy from a history, and tries it on that history. */
#pragma once

#include "broker/command/command.h"
#include "broker/history/reading/snapshot.h"

/* An empty list takes all. */
struct learn_filter {
    struct string_list sessions;
    struct string_list agents;
    bool allowed_only; /* leave out what was refused, or would have been */
};

/* Some of the actions that pass the filter. */
struct tally {
    size_t count;
    int64_t first; /* its id */
};

struct lesson {
    struct buffer policy;
    size_t rules;
    size_t rules_for_review;
    struct tally actions; /* all of them */
    struct tally faults;  /* refused whatever a policy says */
    struct tally missed;  /* the others that the draft should permit, and does not */
    struct tally let_in;  /* refused, and permitted by a rule that is not for review */
};

/* Free the lesson's `policy` even if this fails. */
bool learn(struct lesson *lesson, struct snapshot *snapshot, const struct learn_filter *filter,
           struct grammars *grammars, struct error *err) MUST_CHECK;
