/* Restores a damaged checkpoint, and goes on deciding. The input is a list of edits to a real one:
 * two bytes of offset, then the byte to put there. */
#include "tests/policy/scenario.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define EXEC "Action::\"shell:exec\""

static const char policy[] =
    PERMIT_ALL "forbid (principal, action == Action::\"http:request\", resource) when temporal {"
               "!passed_within(1m, \"test\") && !previous within 1m " EXEC "::denied{}"
               "&& sum_within(n, 1m, " EXEC "::response{output.status: n}) != 1"
               "&& count_distinct_within(a, 1m, " EXEC "::allowed{input.args: contains a}) != 1"
               "&& sum_within(n, 1m, Action::\"tool:call\"::response{output.result.n: n}) != 1 };";

static void act(struct scenario *scenario)
{
    struct policy_event test = scenario_begin(
        scenario, "shell:exec", "command: \"test\", cwd: \".\", args: [\"a\", \"b\"]");
    scenario->time += SECONDS(20);
    scenario_run(scenario, "shell:exec", "effect: \"git:change\", args: [\"b\"]", "status: 3");
    scenario_end(scenario, test, "ok: true");
    scenario_allows(scenario, "http:request", "");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    cleanup_scenario struct scenario scenario = scenario_start(policy);
    act(&scenario);
    if (size % 3)
        scenario_run(&scenario, "tool:call", "", "result: {n: 0.5}");
    cleanup_buffer struct buffer state = {0};
    monitor_save(scenario.monitor, 0, &state);
    for (size_t i = 0; i + 3 <= size; i += 3)
        state.data[(data[i] << 8 | data[i + 1]) % state.size] = (char)data[i + 2];

    monitor_free(scenario.monitor);
    scenario.monitor = monitor_new(scenario.policy);
    struct error err;
    if (!monitor_restore(scenario.monitor, 0, buffer_span(&state), &err))
        return 0;
    scenario_allows(&scenario, "http:request", "");
    for (int i = 0; i < 4; i++)
        act(&scenario);
    return 0;
}
