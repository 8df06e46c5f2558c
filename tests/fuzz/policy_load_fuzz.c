/* Loads a policy, and if it is valid decides some requests with it. So that it gets far with no
 * corpus, the first byte picks a frame for the rest, in which high bytes stand for whole phrases.
 */
#include "tests/fuzz/frames.h"
#include "tests/policy/scenario.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define CALL "Action::\"mcp:call\""
#define RULE PERMIT_ALL "forbid (principal, action == " CALL ", resource) "

static const char *const frames[][2] = {
    {"", ""},
    {RULE "when {", "};"},
    {RULE "when temporal {", "};"},
    {RULE "unless temporal { exists (x: Long). exists (t: Timepoint).", "};"},
    {"def temporal m(?a, ?w) {", "};" RULE "when temporal { m(" CALL "::allowed{}, 5s) };"},
};

/* clang-format off */
// NOLINTBEGIN(bugprone-suspicious-missing-comma): the macros are parts of phrases
static const char *const phrases[] = {
    RULE, " when ", " unless ", " temporal ", "def cedar ", "def temporal ", "@id(\"a\")", "@ask ",
    " && ", " || ", " == ", " != ", " <= ", " if ", " then ", " else ", " has ", " like ", " is ",
    " in ", " true ", " principal ", " action ", " resource ", " context.input", "context.system.now",
    " context.input.tool ", " context.input.args.n ", " context.input.ancestors ", "\"a*\"",
    " 9223372036854775807 ", CALL, "Agent::\"default\"", ".contains(", ".containsAll(", ".isEmpty()",
    ".offset(", ".toTime()", ".isInRange(", "datetime(\"2027-01-01T00:00:00.000Z\")",
    "duration(\"1h\")", "decimal(\"1.5\")", "ip(\"10.0.0.0/8\")", " formerly within 5s ",
    " previous within 5s ", " since within 5s ", " within ?w ", " exists (x: Long). ",
    " exists (s: String). ", " count for (t: Timepoint). where ", " sum x for (x: Long)", ". where ",
    " tp(t) ", " x ", " s ", " ?a ", " $v ", " count_within(5s, ", " sum_within(x, 5s, ",
    " count_distinct_within(s, 5s, ", " bind(x, ", " passed_within(5s, \"a\") ", CALL "::request{",
    CALL "::allowed{}", CALL "::denied{", CALL "::response{", CALL "::allowed{input.args.n: x}",
    CALL "::request{input.ancestors: contains s}", "input.tool: ", "input.args.n: ",
    "input.ancestors: ", "output.ok: ", "requestId: ", "callerPrincipal: ", " contains ",
};
// NOLINTEND(bugprone-suspicious-missing-comma)
/* clang-format on */

static void decide_some(struct scenario *scenario)
{
    static const char *const inputs[] = {
        "tool: \"a\", args: {n: 1}, ancestors: [\"a\", \"b\"]",
        "tool: \"b\", args: {n: 9223372036854775807}",
        "tool: \"a\", args: {n: {n: [1, \"a\", 1.5]}}",
    };
    for (size_t i = 0; i < 2 * COUNT_OF(inputs); i++, scenario->time += SECONDS(2)) {
        struct policy_event call =
            scenario_request(scenario, "mcp:call", inputs[i % COUNT_OF(inputs)]);
        if (scenario_decide(scenario, &call))
            scenario_end(scenario, call, "ok: true");
        if (strchr(scenario->decision.reason, '\n'))
            abort();
        scenario_allows(scenario, "shell:exec", "command: \"a\"");
        scenario_restart(scenario);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!size)
        return 0;
    bool raw = data[0] >= 0xF0;
    const char *const *frame = frames[data[0] % COUNT_OF(frames)];
    cleanup_buffer struct buffer text = {0};
    buffer_add_string(&text, frame[0]);
    add_phrases(&text, (struct span){(const char *)data + 1, size - 1}, phrases,
                raw ? 0 : COUNT_OF(phrases));
    buffer_add_string(&text, frame[1]);

    struct error err;
    cleanup_scenario struct scenario scenario = {.policy = load_text(buffer_span(&text), &err),
                                                 .agent = "default"};
    if (!scenario.policy) {
        if (!starts_with(err.message, "policy.dw:") && !starts_with(err.message, "(bundled"))
            abort();
        return 0;
    }
    scenario.monitor = monitor_new(scenario.policy);
    decide_some(&scenario);
    return 0;
}
