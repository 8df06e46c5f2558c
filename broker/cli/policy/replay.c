/* `weir policy replay`: what a policy makes of a Dogwood trace, or of a recorded history. */
#include "broker/authoring/hindsight/rerun.h"
#include "broker/authoring/subject.h"
#include "broker/authoring/trace.h"
#include "broker/cli/reports.h"
#include "broker/cli/start.h"
#include "broker/history/pruned.h"

struct replay_flags {
    struct subject_flags subject;
    const char *trace;
    const char *history;
    bool strict;
    bool json;
};

static int replay_trace(const struct subject *subject, const struct replay_flags *flags,
                        struct error *err)
{
    enum trace_format format = flags->json ? TRACE_AS_JSON : TRACE_AS_TEXT;
    return trace_replay(subject->config.policy, flags->trace, format, err) ? 0 : -1;
}

static int replay_history(const struct subject *subject, const struct replay_flags *flags,
                          struct arena *arena, struct error *err)
{
    struct config_flags named = {.config = flags->subject.config.config, .history = flags->history};
    const char *path = start_find_history(&named, flags->subject.workspace, arena, err);
    cleanup_snapshot struct snapshot snapshot = {0};
    struct changes changes;
    if (!path || !snapshot_open(&snapshot, path, err) ||
        !rerun_history(&snapshot, subject->config.policy,
                       flags->json ? report_as_json : report_rerun, &changes, err))
        return -1;
    pruned_remark(&snapshot.history);
    return changes.newly_refused || (flags->strict && changes.newly_allowed) ? EXIT_NEGATIVE : 0;
}

static bool check_flags(const struct replay_flags *flags, struct error *err)
{
    if (flags->trace && flags->history)
        return fail(err, "give --trace FILE or --history FILE, not both");
    if (flags->trace && flags->strict)
        return fail(err, "--strict is for a history; a trace has no verdicts to compare with");
    if (!flags->trace && flags->subject.policy_schema)
        return fail(err,
                    "--policy-schema needs --trace FILE; a history is in Weir's own vocabulary");
    return true;
}

int cli_policy_replay(char **argv, struct arena *arena, struct error *err)
{
    struct replay_flags flags = {0};
    const struct cli_option options[] = {
        {"trace", "FILE", "A Dogwood trace to decide, or - for standard input", &flags.trace},
        {"history", "FILE", "A history to decide again (default: the workspace's)", &flags.history},
        SCHEMA_OPTIONS(flags.subject),
        WORKSPACE_OPTIONS(flags.subject),
        {"strict", NULL, "For a history, exit 1 if any verdict changes", .flag = &flags.strict},
        {"json", NULL, "Print one JSON object a line", .flag = &flags.json},
        {0},
    };
    const struct cli_syntax syntax = {
        "weir policy replay [POLICY...] [--trace FILE | --history FILE] [options]",
        "Prints the policy's verdict on each request of a trace, or the recorded decisions that "
        "it\n"
        "would change. For a history, exits 1 if it would refuse something that was allowed.",
        options, 0, SIZE_MAX};
    if (!cli_parse(&syntax, argv, &flags.subject.config.policies, arena, err) ||
        !check_flags(&flags, err))
        return -1;
    flags.subject.config.hypothetical = flags.trace;
    cleanup_subject struct subject subject = {0};
    if (!subject_load(&subject, &flags.subject, DO_NOT_VALIDATE, arena, err))
        return -1;
    return flags.trace ? replay_trace(&subject, &flags, err)
                       : replay_history(&subject, &flags, arena, err);
}
