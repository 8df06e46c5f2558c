/* What follows a step's arrow: the verdict that is expected, and how the action then ends. */
#include "broker/authoring/scenario/steps.h"
#include "broker/history/encoding.h"

static bool parse_rules(struct scanner *scanner, struct step *step)
{
    if (!scan_phrase(scanner, "by"))
        return true;
    if ((step->expected.by_default = step->expected.refused && scan_phrase(scanner, "default")))
        return true;
    cleanup_vec VEC(const char *) rules = {0};
    do {
        const char *rule = scan_word(scanner, CLAUSE_WORD, "a rule's @id");
        if (!rule)
            return false;
        vec_push(&rules, rule);
    } while (scan_phrase(scanner, "and"));
    step->expected.rules = scan_keep(scanner, rules.items, rules.count);
    return true;
}

static bool parse_refused(struct scanner *scanner, struct step *step)
{
    step->expected.refused = true;
    return parse_rules(scanner, step);
}

static bool parse_held(struct scanner *scanner, struct step *step)
{
    step->expected.held = true;
    return parse_refused(scanner, step);
}

static bool parse_approved(struct scanner *scanner, struct step *step)
{
    step->expected.held = true;
    return !scan_phrase(scanner, "for") || scan_duration(scanner, &step->expected.granted);
}

static bool parse_retry(struct scanner *scanner, struct step *step)
{
    int64_t wait;
    if (!scan_duration(scanner, &wait))
        return false;
    step->expected.retry_after = (wait + SECOND - 1) / SECOND;
    return true;
}

static bool parse_no_retry(struct scanner *scanner, struct step *step)
{
    (void)scanner;
    step->expected.retry_after = NO_RETRY;
    return true;
}

static bool parse_saying(struct scanner *scanner, struct step *step)
{
    return (step->expected.saying =
                scan_word(scanner, CLAUSE_WORD, "part of the refusal, in quotes"));
}

static bool parse_exit(struct scanner *scanner, struct step *step)
{
    return scan_number(scanner, 0, 255, "an exit status", &step->sequel.status);
}

static bool parse_status(struct scanner *scanner, struct step *step)
{
    return scan_number(scanner, 100, 599, "an HTTP status", &step->sequel.status);
}

static bool parse_sent(struct scanner *scanner, struct step *step)
{
    return scan_size(scanner, &step->sequel.sent);
}

static bool parse_received(struct scanner *scanner, struct step *step)
{
    return scan_size(scanner, &step->sequel.received);
}

static bool parse_result(struct scanner *scanner, struct step *step)
{
    return scan_object(scanner, &step->sequel.result);
}

static bool parse_text(struct scanner *scanner, struct step *step)
{
    const char *text = scan_word(scanner, CLAUSE_WORD, "the result's text, in quotes");
    if (!text)
        return false;
    cleanup_buffer struct buffer string = {0};
    encode_string(&string, span_of(text));
    step->sequel.result = span_of(arena_printf(
        scanner->arena, "{\"content\":[{\"type\":\"text\",\"text\":%s}]}", string.data));
    return true;
}

static bool parse_fails(struct scanner *scanner, struct step *step)
{
    (void)scanner;
    step->sequel.result = SPAN("{\"isError\":true}");
    return step->sequel.fails = true;
}

static bool parse_unknown(struct scanner *scanner, struct step *step)
{
    (void)scanner;
    return step->sequel.unknown = true;
}

static bool parse_running(struct scanner *scanner, struct step *step)
{
    (void)scanner;
    return step->sequel.running = true;
}

static bool parse_takes(struct scanner *scanner, struct step *step)
{
    return scan_duration(scanner, &step->sequel.lasts);
}

/* No two clauses of a line may settle the same thing. */
enum {
    VERDICT = 1 << 0,
    RETRY = 1 << 1,
    WORDING = 1 << 2,
    RESULT = 1 << 3,
    SENT = 1 << 4,
    RECEIVED = 1 << 5,
    LENGTH = 1 << 6,
    OUTPUT = RESULT | SENT | RECEIVED,
};

enum {
    ANY_ACTION = (2 << STEP_TOOL) - 1,
    TRAFFIC = 1 << STEP_REQUEST | 1 << STEP_CONNECT,
    CALLS = 1 << STEP_CALL | 1 << STEP_TOOL,
};

static const struct clause {
    const char *phrase;
    unsigned settles;
    unsigned actions; /* by the bits of their kinds */
    bool (*parse)(struct scanner *scanner, struct step *step);
} clauses[] = {
    {"allowed", VERDICT, ANY_ACTION, parse_rules},
    {"refused", VERDICT, ANY_ACTION, parse_refused},
    {"held", VERDICT, ANY_ACTION, parse_held},
    {"approved", VERDICT, ANY_ACTION, parse_approved},
    {"retry in", RETRY, ANY_ACTION, parse_retry},
    {"no retry", RETRY, ANY_ACTION, parse_no_retry},
    {"saying", WORDING, ANY_ACTION, parse_saying},
    {"exit", RESULT, 1 << STEP_RUN, parse_exit},
    {"status", RESULT, 1 << STEP_REQUEST, parse_status},
    {"sent", SENT, TRAFFIC, parse_sent},
    {"received", RECEIVED, TRAFFIC, parse_received},
    {"result", RESULT, CALLS, parse_result},
    {"text", RESULT, 1 << STEP_CALL, parse_text},
    {"fails", RESULT, CALLS | 1 << STEP_FILE, parse_fails},
    {"takes", LENGTH, ANY_ACTION, parse_takes},
    {"unknown", OUTPUT, ANY_ACTION, parse_unknown},
    {"running", OUTPUT | LENGTH, ANY_ACTION, parse_running},
};

static bool parse_clause(struct scanner *scanner, struct step *step, enum step_kind action,
                         unsigned *settled)
{
    const char *known[COUNT_OF(clauses) + 1] = {0}, **next = known;
    for (const struct clause *clause = clauses; clause < clauses + COUNT_OF(clauses); clause++) {
        if (!(clause->actions & 1U << action))
            continue;
        *next++ = clause->phrase;
        if (!scan_phrase(scanner, clause->phrase))
            continue;
        if (*settled & clause->settles)
            return fail_here(scanner, "`%s` clashes with what comes before it; keep one",
                             clause->phrase);
        *settled |= clause->settles;
        return clause->parse(scanner, step);
    }
    return scan_fail_unknown(scanner, "an outcome of this step", known);
}

bool clauses_parse(struct scanner *scanner, struct step *step, enum step_kind action)
{
    step->expected.retry_after = ANY_RETRY;
    step->sequel = (struct sequel){
        .status = action == STEP_REQUEST ? 200 : 0, .sent = -1, .result = SPAN("{}")};
    if (!scan_mark(scanner, "->"))
        return true;
    if (action > STEP_TOOL)
        return fail_here(scanner, "only a command, a request or a call has an outcome");
    if (step->kind == STEP_FILE && step->file.access == FILE_READ)
        return fail_here(scanner, "a read is recorded and never refused, so it has no outcome");
    unsigned settled = 0;
    do {
        if (!parse_clause(scanner, step, action, &settled))
            return false;
    } while (scan_mark(scanner, ","));
    if (step->kind == STEP_END && (settled & VERDICT || step->sequel.running))
        return fail_here(scanner, "`end` takes only how the action ends, such as `exit 1`");
    if (step->expected.refused && settled & (OUTPUT | LENGTH))
        return fail_here(scanner, "what is refused never happens, so it has no other outcome");
    return step->expected.refused || !(settled & (RETRY | WORDING)) ||
           fail_here(scanner, "this is about a refusal; put `refused,` before it");
}
