/* `weir policy eval`: one request, decided as Cedar's authoriser would. */
#include <stdio.h>

#include "broker/authoring/cedar_input.h"
#include "broker/authoring/subject.h"
#include "broker/config/json.h"
#include "common/clock.h"
#include "common/text/text.h"

struct eval_flags {
    struct subject_flags subject;
    const char *entities;
    const char *request;
    bool validate;
};

static bool read_request(const struct subject *subject, const struct eval_flags *flags,
                         struct event *request, struct arena *arena, struct error *err)
{
    struct policy_source source;
    if (!subject_read(subject, flags->request, POLICY_MAX_SOURCE_BYTES, &source, arena, err) ||
        !cedar_read_request(subject->schema, &source, clock_microseconds(CLOCK_REALTIME), request,
                            arena, err))
        return false;
    return !flags->entities ||
           (subject_read(subject, flags->entities, MAX_ENTITIES_BYTES, &source, arena, err) &&
            (request->entities = cedar_read_entities(subject->schema, &source, arena, err)));
}

static void print_decision(const struct policy_decision *decision, struct arena *arena)
{
    json_t *reason = json_array(), *errors = json_array();
    for (size_t i = 0; i < decision->rule_count; i++)
        json_array_append_new(reason, json_string(text_from_bytes(arena, decision->rules[i]->id)));
    for (size_t i = 0; i < decision->failure_count; i++) {
        const struct policy_failure *failure = &decision->failures[i];
        json_array_append_new(errors, json_string(text_from_bytes(arena, failure->rule->id)));
        report("rule %s could not be evaluated: %s", failure->rule->id, failure->message);
    }
    if (decision->unfinished)
        report("the decision ran out of steps, so the request is denied");
    cleanup_json json_t *answer =
        json_pack("{sssoso}", "decision", decision->allow ? "allow" : "deny", "reason", reason,
                  "errors", errors);
    json_dumpf(answer, stdout, JSON_ENSURE_ASCII);
    putchar('\n');
}

int cli_policy_eval(char **argv, struct arena *arena, struct error *err)
{
    struct eval_flags flags = {0};
    const struct cli_option options[] = {
        {"request", "FILE", "The request, as JSON", &flags.request},
        {"entities", "FILE", "The entities, as JSON (default: none)", &flags.entities},
        {"validate", NULL, "Refuse a policy that does not validate against --policy-schema",
         .flag = &flags.validate},
        SCHEMA_OPTIONS(flags.subject),
        WORKSPACE_OPTIONS(flags.subject),
        {0},
    };
    const struct cli_syntax syntax = {
        "weir policy eval [POLICY...] --request FILE [options]",
        "Decides one request, with no history, and prints the decision, the rules that made it and "
        "those that failed to evaluate. A denial exits 0 too.",
        options, 0, SIZE_MAX};
    if (!cli_parse(&syntax, argv, &flags.subject.config.policies, arena, err))
        return -1;
    if (!flags.request) {
        error_set(err, "give --request FILE; see `weir policy eval --help`");
        return -1;
    }
    cleanup_subject struct subject subject = {0};
    struct event request;
    if (!subject_load(&subject, &flags.subject, flags.validate ? VALIDATE : DO_NOT_VALIDATE, arena,
                      err) ||
        !read_request(&subject, &flags, &request, arena, err))
        return -1;

    struct monitor *monitor = monitor_new(subject.config.policy);
    monitor_skip_failures(monitor);
    struct policy_decision decision = monitor_decide_event(monitor, &request, arena);
    print_decision(&decision, arena);
    monitor_free(monitor);
    return 0;
}
