#pragma once

#include "common/error.h"

struct filter_options {
    bool for_root;
    bool refuse_unix_datagrams;
};

/* Puts the calling thread under the rules of filter_rules.c, and returns their listener. */
int filter_install(struct filter_options options, struct error *err);
