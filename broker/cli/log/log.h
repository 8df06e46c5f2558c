/* The verbs of `weir log`, and the options that they share. */
#pragma once

#include "broker/audit/shelf/shelf.h"
#include "broker/cli/cli.h"

/* The arguments for a format such as "%d record%s". */
#define COUNTED(count) (count), (count) == 1 ? "" : "s"

/* Which histories to read. */
struct log_source {
    struct string_list histories;
    const char *workspace;
    const char *config;
    bool is_every; /* workspace's */
};

/* A table that fills `source`. */
const struct cli_option *log_source_options(struct log_source *source, struct arena *arena);
/* The path of its history, for a verb that takes only one. */
const char *log_source_path(const struct log_source *source, struct arena *arena,
                            struct error *err);

/* The same two for a verb that takes several. `shelf` is all zeroes, but for `waits`. */
const struct cli_option *log_sources_options(struct log_source *source, struct arena *arena);
bool log_sources_open(const struct log_source *source, struct shelf *shelf, struct arena *arena,
                      struct error *err) MUST_CHECK;

/* The filters, as typed. */
struct log_filters {
    struct string_list sessions, agents, actions, verdicts, rules;
    const char *since, *until, *text;
};

/* A table that fills `filters`. */
const struct cli_option *log_filter_options(struct log_filters *filters, struct arena *arena);
/* Once the history is open, pass the result through selection_resolve. */
bool log_filters_select(const struct log_filters *filters, struct selection *selection,
                        struct arena *arena, struct error *err) MUST_CHECK;

/* Says on stderr which of its sessions, agents and rules no history knows, and what may have been
 * meant. If the selection `has_matched`, only lists of several are in doubt. */
bool log_filters_doubt(const struct selection *typed, struct shelf *shelf, bool has_matched,
                       struct error *err) MUST_CHECK;

/* --last and --all. */
struct log_length {
    const char *last;
    bool all;
};

/* How many of the latest rows to list, or -1 for all. */
bool log_length_count(const struct log_length *length, int64_t *count,
                      struct error *err) MUST_CHECK;

cli_attempt cli_log_prune, cli_log_show, cli_log_sessions, cli_log_sql, cli_log_verify,
    cli_log_head, cli_log_key, cli_log_ui, cli_log_export, cli_log_why;
