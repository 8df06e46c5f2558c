/* `weir policy check`: prints what the linter finds. */
#include <stdio.h>

#include "broker/authoring/slips.h"
#include "broker/authoring/subject.h"
#include "broker/cli/reports.h"
#include "broker/command/grammar.h"
#include "broker/config/spelling/exec.h"
#include "broker/history/encoding.h"
#include "broker/session/decision/decider.h"
#include "common/text/text.h"
#include "policy-lang/lint/lint.h"

/* So that a permit for `git` is seen to cover one for `git push`, or for a git:push. */
static struct value describe_typical(void *grammars, struct span action, struct span field,
                                     struct span text, struct arena *arena)
{
    if (!span_is(action, SHELL_EXEC))
        return (struct value){0};
    if (span_is(field, "effect") && span_is(text, "git:change"))
        return RECORD_OF(arena, FIELD("program", value_string(SPAN("git"))));
    if (span_is(field, "effect") && span_is(text, "git:push"))
        return RECORD_OF(arena, FIELD("program", value_string(SPAN("git"))),
                         FIELD("subcommand", value_string(SPAN("push"))));
    struct string_list words = {0};
    if (span_is(field, "command"))
        words = split_words(arena, arena_span(arena, text), " ");
    if (words.count == 0)
        return (struct value){0};
    struct command command = command_describe_words(grammars, words, arena);
    return RECORD_OF(arena, FIELD("program", value_from_bytes(command.program, arena)),
                     FIELD("subcommand", value_from_bytes(command.subcommand, arena)),
                     FIELD("effect", value_from_bytes(command.effect, arena)));
}

static const char *advise(void *grammars, struct span program, struct literal literal,
                          struct arena *arena)
{
    return slip_advise(grammars, literal, arena)
               ?: spelling_advise_for_program(grammars, arena_span(arena, program), literal.field,
                                              arena_span(arena, literal.text), arena);
}

static void print_finding(const struct finding *finding, bool json, struct arena *arena)
{
    const struct policy_rule *rule = finding->rule;
    const struct value none = {0};
    if (json) {
        report_value(RECORD_OF(arena,
                               FIELD("rule", rule ? value_from_bytes(rule->id, arena) : none),
                               FIELD("file", rule ? value_from_bytes(rule->file, arena) : none),
                               FIELD("line", rule ? value_long(rule->line) : none),
                               FIELD("kind", value_from_bytes(finding->kind, arena)),
                               FIELD("warning", value_bool(finding->is_warning)),
                               FIELD("message", value_from_bytes(finding->message, arena))));
        return;
    }
    cleanup_buffer struct buffer out = {0};
    text_add_printable(&out, span_of(finding->message), KEEP_NEWLINES);
    printf("%s%s\n\n", finding->is_warning ? "warning: " : "", buffer_string(&out));
}

int cli_policy_check(char **argv, struct arena *arena, struct error *err)
{
    struct subject_flags flags = {.config.exact_spelling = true};
    bool json = false, strict = false;
    const struct cli_option options[] = {
        SCHEMA_OPTIONS(flags),
        WORKSPACE_OPTIONS(flags),
        {"strict", NULL, "Exit 1 for warnings too", .flag = &strict},
        {"json", NULL, "Print one JSON object for each finding", .flag = &json},
        {0},
    };
    const struct cli_syntax syntax = {
        "weir policy check [options] [POLICY...]",
        "Loads the files together, or else the configured policy, and finds rules that cannot do\n"
        "what they say. Exits 1 if there are any, and 2 if the policy does not load.",
        options, 0, SIZE_MAX};
    cleanup_subject struct subject subject = {0};
    if (!cli_parse(&syntax, argv, &flags.config.policies, arena, err) ||
        !subject_load(&subject, &flags, VALIDATE, arena, err))
        return -1;

    const struct config *config = &subject.config;
    if (string_equal(config->policy_sources[0].name, BUILT_IN_POLICY) &&
        !flags.config.policies.count) {
        error_set(err, "no policy is configured here; name its files, or run `weir init`");
        return -1;
    }
    struct tool_lore lore = {describe_typical, advise, config->grammars};
    struct findings findings = policy_lint(config->policy, config->grammars ? &lore : NULL, arena);
    size_t faults = 0;
    VEC_EACH (finding, &findings) {
        print_finding(finding, json, arena);
        faults += strict || !finding->is_warning;
    }
    if (!json && !findings.count)
        puts("No faults found.");
    return faults ? EXIT_NEGATIVE : 0;
}
