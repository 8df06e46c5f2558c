/* Reads entities or a request, and decides with what is accepted. So that it gets far with no
 * corpus, the first byte picks a frame for the rest, in which high bytes stand for whole phrases.
 */
#include "broker/authoring/cedar_input.h"
#include "policy-lang/engine.h"
#include "policy-lang/schemas/schemas.h"
#include "tests/fuzz/frames.h"
#include "tests/fuzz/require.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define SCHEMA                                                                                \
    "type R = { n?: Long, s?: Set<U>, t?: datetime, i?: ipaddr, e?: E, r?: { d: decimal } };" \
    "entity E enum [\"a\"]; entity U in U { n?: Long, r?: R } tags R; action g;"              \
    "action a in g appliesTo { principal: U, resource: U, context: R };"
#define RULE(condition) "permit (principal, action, resource) when { " condition " };"
#define POLICY                                           \
    RULE("principal in resource")                        \
    RULE("principal.getTag(\"n\") == context")           \
    RULE("resource in context.s || principal has r.r.d") \
    RULE("[context.n, principal.r].isEmpty()")

#define UID(type, id) "{\"type\":\"" type "\",\"id\":\"" id "\"}"
#define ENTITY(type, id) "{\"uid\":" UID(type, id) ",\"attrs\":{},\"parents\":["
#define REQUEST \
    "{\"principal\":" UID("U", "a") ",\"action\":" UID("Action", "a") ",\"resource\":" UID("U", "b")

static const struct {
    bool is_request;
    const char *before;
    const char *after;
} frames[] = {
    {false, "", ""},
    {false, "[" ENTITY("U", "a"), "]}]"},
    {false, "[" ENTITY("U", "a") "],\"tags\":{\"n\":{", "}}}]"},
    {true, "", ""},
    {true, REQUEST ",\"context\":{", "}}"},
    {true, REQUEST ",\"validateRequest\":false,\"context\":{\"n\":", "}}"},
};

/* clang-format off */
// NOLINTBEGIN(bugprone-suspicious-missing-comma): the macros are parts of phrases
static const char *const phrases[] = {
    UID("U", "a"), UID("U", "b"), UID("E", "a"), UID("Action", "g"), "]}," ENTITY("U", "b"),
    "]}," ENTITY("U", "a"), "]}," ENTITY("Action", "a"), REQUEST, "\"n\":", "\"s\":", "\"t\":",
    "\"i\":", "\"e\":", "\"r\":", "{\"d\":", "{\"__entity\":", "{\"__extn\":", "\"2027-01-01\"",
    "{\"fn\":\"ip\",\"arg\":", "{\"fn\":\"offset\",\"args\":[", "\"1h\"", "\"::1\"", "\"1.5\"",
    "null", "true", "\"\\u0000\"", "9223372036854775807", "\xEF\xBB\xBF",
};
// NOLINTEND(bugprone-suspicious-missing-comma)
/* clang-format on */

static const struct schema *schema;
static const struct policy *policy;

static void load(void)
{
    static struct arena arena;
    struct error err;
    schema = schema_load(&(struct policy_source){"schema", SPAN(SCHEMA)}, NULL, &arena, &err);
    require(schema);
    struct policy_setting setting = {schema, .validation = DO_NOT_VALIDATE, .standard = true};
    policy = policy_load_for(&setting, &(struct policy_source){"policy", SPAN(POLICY)}, 1, &err);
    require(policy);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!size)
        return 0;
    if (!policy)
        load();
    size_t frame = data[0] % COUNT_OF(frames);
    cleanup_buffer struct buffer text = {0};
    buffer_add_string(&text, frames[frame].before);
    add_phrases(&text, (struct span){(const char *)data + 1, size - 1}, phrases,
                data[0] >= 0xF0 ? 0 : COUNT_OF(phrases));
    buffer_add_string(&text, frames[frame].after);

    struct policy_source question = {"input", SPAN(REQUEST "}")}, entities = {"input", SPAN("[]")};
    (frames[frame].is_request ? &question : &entities)->text = buffer_span(&text);
    cleanup_arena struct arena arena = {0};
    struct error err;
    struct event request;
    if (!cedar_read_request(schema, &question, 0, &request, &arena, &err) ||
        !(request.entities = cedar_read_entities(schema, &entities, &arena, &err))) {
        require(strstr(err.message, "input:"));
        return 0;
    }
    struct monitor *monitor = monitor_new(policy);
    struct policy_decision decision = monitor_decide_event(monitor, &request, &arena);
    require(decision.allow == (decision.rule_count > 0));
    for (size_t i = 0; i < decision.failure_count; i++)
        require_printable(span_of(decision.failures[i].message));
    monitor_free(monitor);
    return 0;
}
