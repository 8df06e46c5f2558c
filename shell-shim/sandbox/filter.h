/* Installs the seccomp filters that filter_rules.c compiles. */
#pragma once

#include "common/error.h"

struct filter_options {
    bool for_root;
    bool refuse_unix_datagrams;
    bool judge_writes;
    bool judge_deletes;
    bool judge_renames; /* set with either of those, and for a review */
    bool limits_processors;
};

/* Puts the calling thread under the rules of filter_rules.c, and returns their listener. */
int filter_install(struct filter_options options, struct error *err);

/* The processes that serve a microVM from the host. */
enum helper {
    HELPER_PROGRAM,
    HELPER_RELAY,
};

/* Their rules have no listener unless `listener` is given, and another supervisor has not taken the
 * only one, which leaves it -1. Without one, a call that would go to it fails with ENOSYS. */
bool filter_install_for(enum helper helper, bool for_root, int *listener,
                        struct error *err) MUST_CHECK;
