/* One of the files that a configuration was loaded from. */
#pragma once

#include "broker/config/source.h"

enum role {
    ROLE_SETTINGS,
    ROLE_POLICY,
    ROLE_GRAMMAR,
    ROLE_CERTIFICATES,
    ROLE_COUNT,
};

enum origin {
    NAMED_BY_FLAG,
    NAMED_BY_CONFIG_FLAG, /* by the file that --config names */
    FOUND_IN_WORKSPACE,
};

struct input {
    struct source source;
    enum role role;
    enum origin origin;
    const char *named; /* its path, even where the source's is that of the file behind it */
    bool quotable;
};

struct inputs {
    struct input *items;
    size_t count;
};
