/* Reads a schema in each of its forms, or formats a policy. So that it gets far with no corpus, the
 * first byte picks a frame for the rest, in which high bytes stand for whole phrases. */
#include "policy-lang/format/format.h"
#include "policy-lang/schemas/schemas.h"
#include "tests/fuzz/frames.h"
#include "tests/fuzz/require.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})
#define RULE "forbid (principal, action, resource) "
#define ACTION "action a appliesTo {principal: [U, V], resource: U, context: {input: {a: T}}};"

/* clang-format off */
static const char *const *const cedar_words = WORDS(
    "entity U;", "entity V in [U, V]", "entity ", "action ", "type T = ", "namespace N {", " in ",
    " tags ", " enum [\"a\"]", "Set<", "Long", "__cedar::", "N::", "Action", "::\"a\"", "{a?: T}",
    " appliesTo {", "principal: U,", "resource: [U]", "context: ", "@weir_open ", "action b in a;",
    ACTION);
static const char *const *const json_words = WORDS(
    "\"U\": {", "\"a\": {", "\"T\": {", "\"shape\": {", "\"tags\": {", "\"enum\": [\"a\"]",
    "\"memberOfTypes\": [\"U\"]", "\"type\": \"Record\", \"attributes\": {", "\"type\": \"T\"",
    "\"type\": \"Set\", \"element\": {", "\"type\": \"Entity\", \"name\": \"U\"", "\"type\": \"Long\"",
    "\"required\": false", "\"annotations\": {", "\"memberOf\": [{\"id\": \"a\"}]", "null", "},",
    "\"appliesTo\": {\"principalTypes\": [\"U\"], \"resourceTypes\": []", "\"context\": {");
static const char *const *const event_words = WORDS(
    "max_window = 1h ", "max_horizon = ", "decision ", "event <A>::a {", "event <A>::b {}", "pin ",
    "...inputs(A)", "...outputs(A)", "a: principalType(A)", "b: T", "c: {", " = principal",
    " = context.a", "String");
static const char *const *const policy_words = WORDS(
    RULE, "when ", "unless ", "temporal ", "def cedar f(?a)", "def temporal f(?a)", "@id(\"a\")",
    "//\n", "\n\n//\r\n", " && ", " || ", " == ", "if ", " then ", " else ", " has ", " in ", " is ",
    "true", "context.a", ".contains(", "f(", "A::\"a\"", "A::\"a\"::b{", "a: 1", "tp(t)",
    "formerly within 1s ", " since within 1s ", "exists (n: Long). ", "count for (n: Long). where ",
    "\"a string that is long enough for two of them not to fit on a line\"");
/* clang-format on */

static void load_schema(struct policy_source cedar, const struct policy_source *events)
{
    cleanup_arena struct arena arena = {0};
    struct error err;
    const struct schema *schema = schema_load(&cedar, events, &arena, &err);
    require(schema || starts_with(err.message, "input:") || starts_with(err.message, "(default"));
    for (size_t i = 0; schema && i < schema->action_count; i++) {
        struct value action = schema_action_entity(&schema->actions[i]);
        require(schema_find_action_entity(schema, &action) == (int)i);
        require(schema_find_entity_type(schema, action.entity.type)->of_actions);
    }
}

static void read_cedar(const struct policy_source *source)
{
    load_schema(*source, NULL);
}

static void read_events(const struct policy_source *source)
{
    load_schema((struct policy_source){"", SPAN("entity U, V; type T = Long;" ACTION)}, source);
}

static void format_twice(const struct policy_source *source)
{
    struct error err;
    cleanup_buffer struct buffer once = {0}, twice = {0};
    if (!policy_format(source, &once, &err)) {
        require(!starts_with(err.message, "input: formatting would change"));
        return;
    }
    require(policy_format(&(struct policy_source){"", buffer_span(&once)}, &twice, &err));
    require(span_equal(buffer_span(&once), buffer_span(&twice)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct {
        void (*run)(const struct policy_source *source);
        const char *const *words;
        const char *before, *after;
    } frames[] = {
        {read_cedar, cedar_words, "", ""},
        {read_cedar, json_words, "{\"N\": {\"actions\": {}, \"entityTypes\": {", "}}}"},
        {read_cedar, json_words, "{\"\": {\"entityTypes\": {\"U\": {}}, \"actions\": {", "}}}"},
        {read_events, event_words, "", ""},
        {format_twice, policy_words, "", ""},
        {format_twice, policy_words, RULE "when {", "};"},
        {format_twice, policy_words, RULE "when temporal {", "};"},
    };
    if (!size)
        return 0;
    __auto_type frame = &frames[data[0] % COUNT_OF(frames)];
    size_t word_count = 1;
    while (frame->words[word_count])
        word_count++;
    cleanup_buffer struct buffer text = {0};
    buffer_add_string(&text, frame->before);
    add_phrases(&text, (struct span){(const char *)data + 1, size - 1}, frame->words,
                data[0] >= 0xF0 ? 0 : word_count);
    buffer_add_string(&text, frame->after);
    frame->run(&(struct policy_source){"input", buffer_span(&text)});
    return 0;
}
