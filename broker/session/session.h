#pragma once

#include "broker/config/config.h"

struct session_options {
    const struct workspace *workspace;
    const struct config *config;
    const char *agent;
    char *const *argv;
};

/* Runs one command in a new sandbox, and sets the status that it ended with. */
bool session_run(const struct session_options *options, int *exit_status,
                 struct error *err) MUST_CHECK;
