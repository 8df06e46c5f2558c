/* Replays a trace, on a Cedar schema or on Weir's own. High bytes stand for whole phrases. */
#include "tests/fuzz/frames.h"
#include "tests/fuzz/require.h"
#include "tests/policy/playback.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define CALL "Action::\"mcp:call\""
#define SCOPE " scope(principal: Agent::\"a\", resource: Session::\"s\") "
#define CALLERS "callerPrincipal: Agent::\"a\", callerResource: Session::\"s\","

static const struct playback_files files = {
    "permit (principal, action == " CALL ", resource) when temporal {"
    "  !" CALL "::error{} since within 9s " CALL "::response{ input.tool: context.input.tool } };"
    "forbid (principal, action == " CALL ", resource) when temporal {"
    "  previous within 5s (sum_within(n, 1h, " CALL "::request{ input.args.n: n }) > 9) };"
    "forbid (principal in Agent::\"b\", action == " CALL ", resource);",
    "entity Agent in [Agent] { level?: Long }; entity Session enum [\"s\"];"
    "action \"mcp:call\" appliesTo { principal: Agent, resource: Session, context: {"
    "  input: { tool: String, args?: { n: Long, all?: Set<{ at: datetime }> } } } };"};

/* clang-format off */
// NOLINTBEGIN(bugprone-suspicious-missing-comma): the macros are parts of phrases
static const char *const phrases[] = {
    "\n@1", "\n@7", "\n@9223372036854775807", SCOPE, " entities(", " request_context(", CALLERS,
    CALL "::request(", CALL "::response(", CALL "::error(", "input: {", "tool: \"a\",", "args: {",
    "n: 7,", "all: [", "at: ", "level: ", "Agent::\"a\"", "Agent::\"b\"", ": {} in [", "null", "true",
    "-1.5", "datetime(\"2027-01-01\")", "ip(\"", "{__extn: {fn: decimal, arg: ", "system: {now: ",
    "\n@7" SCOPE CALL "::response(" CALLERS "input: {tool: a})",
    "request_context(input: {tool: a}) " CALL "::request(" CALLERS "input: {tool: a, args: {n: 7}})",
};
// NOLINTEND(bugprone-suspicious-missing-comma)
/* clang-format on */

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct playback standard;
    static struct policy *own;
    if (!own) {
        playback_start(&standard, files, DO_NOT_VALIDATE);
        own = policy_load(&(struct policy_source){"policy", span_of(files.policy)}, 1, NULL,
                          &standard.err);
        require(own && standard.policy);
    }
    if (!size)
        return 0;
    cleanup_buffer struct buffer text = {0};
    add_phrases(&text, (struct span){(const char *)data + 1, size - 1}, phrases,
                data[0] >= 0xF0 ? 0 : COUNT_OF(phrases));
    cleanup_playback struct playback playback = {
        .player = trace_player_new(data[0] % 2 ? own : standard.policy, "trace")};
    const char *printed = playback_take(&playback, buffer_span(&text));
    if (printed == playback.err.message)
        require(starts_with(printed, "trace:"));
    else
        require_printable(span_of(printed));
    return 0;
}
