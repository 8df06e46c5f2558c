/* `weir policy test`: plays scenarios, and reports on each. */
#include <stdio.h>

#include "broker/authoring/scenario/suite.h"
#include "broker/cli/reports.h"
#include "broker/history/encoding.h"
#include "common/text/text.h"

struct tester {
    struct suite suite;
    bool json;
    bool fail_unreached;
    size_t passed;
    size_t failed;
    size_t unreached;
    bool broken; /* some file could not be run */
};

static const char *printable(const char *text, enum newlines newlines, struct arena *arena)
{
    cleanup_buffer struct buffer out = {0};
    text_add_printable(&out, span_of(text), newlines);
    return arena_span(arena, buffer_span(&out));
}

static struct value text_value(const char *text, struct arena *arena)
{
    return value_string(span_of(printable(text, KEEP_NEWLINES, arena)));
}

static struct value failure_value(const struct failure *failure, struct arena *arena)
{
    if (!failure->step)
        return (struct value){0};
    return RECORD_OF(arena, FIELD("line", value_long(failure->step->line)),
                     FIELD("step", text_value(failure->step->text, arena)),
                     FIELD("turn", failure->turn ? value_long(failure->turn) : (struct value){0}),
                     FIELD("expected", text_value(failure->expected, arena)),
                     FIELD("got", text_value(failure->got, arena)),
                     FIELD("refusal", text_value(failure->refusal, arena)));
}

static void print_failure(const char *file, const struct scenario *scenario,
                          const struct failure *failure, struct arena *arena)
{
    printf("%s:%d: failed: %s\n", file, failure->step->line,
           printable(scenario->name, ESCAPE_NEWLINES, arena));
    printf("  step      %s", printable(failure->step->text, KEEP_NEWLINES, arena));
    if (failure->turn)
        printf("  (turn %lld)", (long long)failure->turn);
    printf("\n  expected  %s\n", printable(failure->expected, ESCAPE_NEWLINES, arena));
    printf("  got       %s\n", printable(failure->got, ESCAPE_NEWLINES, arena));
    for (struct span rest = span_of(failure->refusal), line; span_cut(&rest, '\n', &line);)
        printf("    %.*s\n", SPAN_ARG(line));
}

static void print_result(const struct tester *tester, const char *file,
                         const struct scenario *scenario, const struct failure *failure,
                         struct arena *arena)
{
    if (tester->json)
        report_value(RECORD_OF(arena, FIELD("type", text_value("scenario", arena)),
                               FIELD("file", text_value(file, arena)),
                               FIELD("line", value_long(scenario->line)),
                               FIELD("name", text_value(scenario->name, arena)),
                               FIELD("passed", value_bool(!failure->step)),
                               FIELD("failure", failure_value(failure, arena))));
    else if (failure->step)
        print_failure(file, scenario, failure, arena);
}

static void print_file(const struct config *config, const char *file, size_t passed, size_t count)
{
    printf("%-4s %s: %zu of %zu passed, against", passed == count ? "ok" : "FAIL", file, passed,
           count);
    for (size_t i = 0; i < config->policy_source_count; i++)
        printf("%s %s", i ? "," : "", config->policy_sources[i].name);
    putchar('\n');
}

static bool run_file(struct tester *tester, const char *path, struct error *err)
{
    cleanup_arena struct arena arena = {0};
    struct scenario_file file;
    if (!suite_open(&tester->suite, path, &file, &arena, err))
        return false;
    size_t passed = 0, count = 0;
    for (const struct scenario *scenario = file.scenarios; scenario; scenario = scenario->next) {
        struct failure failure;
        if (!suite_play(&tester->suite, &file, scenario, &failure, &arena, err))
            return false;
        print_result(tester, file.name, scenario, &failure, &arena);
        passed += !failure.step;
        count++;
    }
    if (!tester->json)
        print_file(&tester->suite.subject.config, file.name, passed, count);
    tester->passed += passed;
    tester->failed += count - passed;
    return true;
}

static void print_unreached(struct tester *tester, struct arena *arena)
{
    VEC_EACH (rule, &tester->suite.rules) {
        if (rule->reached)
            continue;
        tester->unreached++;
        if (tester->json)
            report_value(RECORD_OF(arena, FIELD("type", text_value("unreached", arena)),
                                   FIELD("file", text_value(rule->file, arena)),
                                   FIELD("line", value_long(rule->line)),
                                   FIELD("rule", text_value(rule->id, arena))));
        else
            printf("%s:%d: not reached: no step is %s by rule %s\n", rule->file, rule->line,
                   rule->forbid ? "refused" : "allowed",
                   printable(rule->id, ESCAPE_NEWLINES, arena));
    }
}

static int run_all(struct tester *tester, struct arena *arena)
{
    VEC_EACH (path, &tester->suite.paths) {
        struct error err;
        if (run_file(tester, *path, &err))
            continue;
        fflush(stdout);
        report("%s", err.message);
        tester->broken = true;
    }
    if (tester->broken)
        return EXIT_BAD_INPUT;
    print_unreached(tester, arena);
    size_t rules = tester->suite.rules.count;
    if (!tester->json)
        printf("%zu passed, %zu failed; %zu of %zu rules reached\n", tester->passed, tester->failed,
               rules - tester->unreached, rules);
    return tester->failed || (tester->fail_unreached && tester->unreached) ? EXIT_NEGATIVE : 0;
}

int cli_policy_test(char **argv, struct arena *arena, struct error *err)
{
    struct tester tester = {0};
    struct subject_flags *flags = &tester.suite.flags;
    const struct cli_option options[] = {
        {"policy", "FILE", "Test this policy, whatever the files say; can be repeated",
         .list = &flags->config.policies},
        WORKSPACE_OPTIONS(*flags),
        {"fail-unreached", NULL, "Fail if some rule decides no step",
         .flag = &tester.fail_unreached},
        {"json", NULL, "One JSON object for each scenario and unreached rule",
         .flag = &tester.json},
        {0},
    };
    const struct cli_syntax syntax = {
        .usage = "weir policy test [options] [FILE or FOLDER...]",
        .summary = "Plays each *" SCENARIO_SUFFIX
                   " file (default: all in the workspace) against the .dw of the\n"
                   "same name, else the configured policy. Nothing is run or sent. For example:\n\n"
                   "  scenario a push needs fresh tests\n"
                   "    run make test -> exit 0\n"
                   "    run git push -> allowed\n"
                   "    wait 16m\n"
                   "    run git push -> refused by push-needs-tests",
        .options = options,
        .max_operands = SIZE_MAX,
    };
    struct string_list operands;
    bool found =
        cli_parse(&syntax, argv, &operands, arena, err) && suite_find(&tester.suite, operands, err);
    int status = found ? run_all(&tester, arena) : -1;
    suite_free(&tester.suite);
    return status;
}
