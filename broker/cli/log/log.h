/* The verbs of `weir log`, and the options that they share. */
#pragma once

#include "broker/audit/selection.h"
#include "broker/cli/cli.h"

/* Which histories to read. */
struct log_source {
    struct string_list histories;
    const char *workspace;
    const char *config;
};

/* A table that fills `source`. */
const struct cli_option *log_source_options(struct log_source *source, struct arena *arena);
/* The path of its history, for a verb that takes only one. */
const char *log_source_path(const struct log_source *source, struct arena *arena,
                            struct error *err);

/* Each is an `attempt`. */
int cli_log_show(char **argv, struct arena *arena, struct error *err);
int cli_log_sql(char **argv, struct arena *arena, struct error *err);
int cli_log_why(char **argv, struct arena *arena, struct error *err);
