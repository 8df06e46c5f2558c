/* `weir policy learn`: prints a draft made from a history. */
#include <stdio.h>

#include "broker/authoring/learn/draft.h"
#include "broker/authoring/learn/learn.h"
#include "broker/authoring/subject.h"
#include "broker/cli/start.h"
#include "broker/history/pruned.h"

static void remark_on(struct tally tally, const char *what)
{
    if (tally.count == 1)
        report("action %lld %s", (long long)tally.first, what);
    else if (tally.count)
        report("each of %zu actions, from %lld on, %s", tally.count, (long long)tally.first, what);
}

static void summarise(const struct lesson *lesson, struct arena *arena)
{
    size_t rules = lesson->rules, actions = lesson->actions.count;
    report("drafted %zu rule%s from %zu action%s%s", rules, rules == 1 ? "" : "s", actions,
           actions == 1 ? "" : "s",
           lesson->rules_for_review
               ? arena_printf(arena, "; review the last %zu, for what was refused",
                              lesson->rules_for_review)
               : "");
    remark_on(lesson->faults,
              "was refused for a fault, which no policy can permit; `weir log` has the reason");
    remark_on(lesson->let_in, "was refused, and is permitted by a rule for what was allowed; to "
                              "keep it out, add a forbid");
    remark_on(lesson->missed,
              arena_printf(arena,
                           "is not permitted, since a draft holds at most %d rules, %d names and "
                           "%d MiB; choose less with --session or --agent",
                           MOST_DRAFT_RULES, MOST_DRAFT_VALUES, MOST_DRAFT_BYTES >> 20));
}

static int print_draft(const char *history, const struct learn_filter *filter,
                       struct grammars *grammars, struct arena *arena, struct error *err)
{
    cleanup_snapshot struct snapshot snapshot;
    struct lesson lesson = {0};
    bool narrowed = filter->sessions.count || filter->agents.count;
    bool learnt =
        snapshot_open(&snapshot, history, err) &&
        learn(&lesson, &snapshot, filter, grammars, err) &&
        (lesson.actions.count ||
         fail(err, "the history %s has no actions%s", history,
              narrowed ? " of that session or agent; `weir log sql 'SELECT * FROM sessions'` lists "
                         "them"
                       : " to learn from"));
    cleanup_buffer struct buffer policy = lesson.policy;
    if (!learnt)
        return -1;
    fputs(policy.data, stdout);
    fflush(stdout);
    summarise(&lesson, arena);
    pruned_remark(&snapshot.history);
    return lesson.missed.count ? EXIT_NEGATIVE : 0;
}

int cli_policy_learn(char **argv, struct arena *arena, struct error *err)
{
    struct subject_flags flags = {0};
    struct learn_filter filter = {0};
    const struct cli_option options[] = {
        {"history", "FILE", "The history to read (default: the workspace's)",
         &flags.config.history},
        {"session", "ID", "Only this session's actions; may be repeated", .list = &filter.sessions},
        {"agent", "NAME", "Only this agent's; may be repeated", .list = &filter.agents},
        {"allowed-only", NULL, "Leave out what was refused, or would have been",
         .flag = &filter.allowed_only},
        WORKSPACE_OPTIONS(flags),
        {0},
    };
    const struct cli_syntax syntax = {
        "weir policy learn [options]",
        "Prints a policy that permits what a history records, refused actions too, and little\n"
        "else. Exits 1 if some of them did not fit.",
        options};
    struct string_list none;
    const char *history = cli_parse(&syntax, argv, &none, arena, err)
                              ? start_find_history(&flags.config, flags.workspace, arena, err)
                              : NULL;
    if (!history)
        return -1;

    /* Only the settings' grammars are wanted, so the policy in force need not be there or load. */
    const char *no_policy = "/dev/null";
    flags.config.policies = (struct string_list){&no_policy, 1};
    cleanup_subject struct subject subject;
    if (!subject_load(&subject, &flags, VALIDATE, arena, err))
        return -1;
    return print_draft(history, &filter, subject.config.grammars, arena, err);
}
