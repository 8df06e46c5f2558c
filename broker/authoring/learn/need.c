#include "broker/authoring/learn/need.h"

#include "broker/authoring/learn/widen.h"
#include "broker/authoring/rule_text.h"
#include "broker/authoring/slips.h"
#include "broker/command/grammar.h"
#include "broker/config/spelling/network.h"
#include "broker/config/spelling/spelling.h"
#include "broker/history/encoding.h"
#include "broker/session/decision/decider.h"
#include "common/path.h"
#include "common/text/text.h"

/* Loading decodes a path, and takes these characters for mistakes unless they are encoded. */
static const char *spell_path(const char *path, struct arena *arena)
{
    struct literal literal = {SPAN("path"), {path, strcspn(path, WILDCARD)}, true};
    literal.ends = !path[literal.text.size];
    struct literal_fix fix = spelling_review_network(literal, arena);
    if (!fix.advice && !fix.spelling)
        return path;
    cleanup_buffer struct buffer spelt = {0};
    for (struct span rest = span_of(path); rest.size;) {
        uint32_t c;
        size_t size = utf8_decode(rest, &c);
        if (size && ((c < 0x80 && strchr("%?#*", (int)c)) || stands_for_stray_byte(c)))
            buffer_printf(&spelt, "%%%02X", c & 0xFF);
        else
            buffer_add(&spelt, rest.data, size ?: 1);
        rest = span_after(rest, size ?: 1);
    }
    return arena_span(arena, buffer_span(&spelt));
}

static bool loads_as(const char *field, const char *spelt, const char *value,
                     struct grammars *grammars, struct arena *arena)
{
    struct literal_check check = spelling_check(grammars);
    struct literal literal = {span_of(field), span_of(spelt), true, true};
    struct literal_fix fix = check.review(check.context, literal, arena);
    return !fix.advice && string_equal(fix.spelling ?: spelt, value) &&
           !slip_advise(grammars, literal, arena);
}

void need_add_values(struct buffer *out, const char *field, struct string_list values,
                     struct grammars *grammars)
{
    cleanup_arena struct arena arena = {0};
    cleanup_buffer struct buffer others = {0};
    struct string_list plain = {arena_new(&arena, const char *, values.count)};
    VEC_EACH (value, &values) {
        const char *spelt = string_equal(field, "path") ? spell_path(*value, &arena) : *value;
        if (strchr(spelt, *WILDCARD)) {
            buffer_add_string(&others, " || ");
            rule_add_test(&others, field, spelt);
        } else if (loads_as(field, spelt, *value, grammars, &arena)) {
            plain.items[plain.count++] = spelt;
        } else { /* in this form, a string is neither respelt nor taken for a typo */
            buffer_printf(&others, " || [context.input.%s].contains(", field);
            rule_add_string(&others, *value);
            buffer_add_char(&others, ')');
        }
    }
    if (plain.count)
        rule_add_choice(out, field, plain);
    if (others.size)
        buffer_add_string(out, others.data + (plain.count ? 0 : strlen(" || ")));
}

struct study {
    struct need *need;
    struct value input;
    struct grammars *grammars;
    struct arena *arena;
    struct buffer tests;
};

static const char *field_of(const struct study *study, const char *field)
{
    return string_field(study->input, field, study->arena);
}

static const char *file_in(const struct study *study, const char *field)
{
    return widen_temporary(field_of(study, field), study->arena);
}

static struct buffer *next_test(struct study *study)
{
    buffer_add_string(&study->tests, study->tests.size ? " && " : "");
    return &study->tests;
}

static void require(struct study *study, const char *field, const char *value)
{
    need_add_values(next_test(study), field, (struct string_list){&value, 1}, study->grammars);
}

static void require_same(struct study *study, const char *field)
{
    require(study, field, field_of(study, field));
}

static void add_to_name(struct study *study, const char *word)
{
    const char *name = study->need->name;
    if (*word)
        study->need->name = *name ? arena_printf(study->arena, "%s-%s", name, word) : word;
}

static void vary(struct study *study, const char *field, const char *value)
{
    study->need->field = field;
    study->need->value = value;
}

/* So that no rule gives an effect that was not seen. */
static void require_effect(struct study *study)
{
    const char *effect = field_of(study, "effect"), *colon = strchr(effect, ':');
    require(study, "effect", effect);
    add_to_name(study, colon ? colon + 1 : effect);
}

static void require_gentle_push(struct study *study)
{
    static const char *const harsh[] = {"--delete", "--force", "--force-with-lease", "--prune"};
    struct value flags = value_field(study->input, SPAN("flags"));
    cleanup_buffer struct buffer unseen = {0};
    for (size_t i = 0; i < COUNT_OF(harsh); i++) {
        struct value flag = value_string(span_of(harsh[i]));
        if (flags.type == VALUE_SET && value_set_contains(&flags, &flag))
            add_to_name(study, harsh[i] + strlen("--"));
        else
            buffer_printf(&unseen, "%s\"%s\"", unseen.size ? ", " : "", harsh[i]);
    }
    if (unseen.size)
        buffer_printf(next_test(study), "!context.input.flags.containsAny([%s])", unseen.data);
}

/* Without a grammar, `subcommand` is mostly a file's name. */
static void study_command(struct study *study, bool for_review)
{
    const char *program = file_in(study, "program"), *script = file_in(study, "script");
    const struct tool *tool = grammars_find(study->grammars, path_name(program)).tool;
    bool has_effect = *field_of(study, "effect");
    bool interprets = *script || (tool && tool->interpreter);
    bool has_subcommand = interprets
                              ? *field_of(study, "subcommand") != 0
                              : tool && (tool->grammar.words || tool->grammar.commands.count);
    if (!interprets && !has_subcommand && !has_effect && !for_review) {
        add_to_name(study, strchr(program, '/') ? "own-programs" : "programs");
        vary(study, "program", program);
        require_effect(study);
        return;
    }
    add_to_name(study, path_name(program));
    require(study, "program", program);
    if (interprets && has_subcommand) {
        add_to_name(study, path_name(script));
        require(study, "script", script);
    }
    if (has_subcommand)
        vary(study, "subcommand", field_of(study, "subcommand"));
    else if (interprets)
        vary(study, "script", script);
    require_effect(study);
    if (string_equal(program, "git") && string_equal(field_of(study, "effect"), "git:push"))
        require_gentle_push(study);
}

static void require_destination(struct study *study)
{
    add_to_name(study, field_of(study, "host"));
    require_same(study, "host");
    buffer_printf(next_test(study), "context.input.port == %lld",
                  (long long)value_field(study->input, SPAN("port")).number);
}

static void study_request(struct study *study)
{
    const char *method = field_of(study, "method");
    study->need->reads = string_equal(method, "GET") || string_equal(method, "HEAD");
    require_same(study, "scheme");
    require_destination(study);
    add_to_name(study, study->need->reads ? "read" : method);
    if (study->need->reads) {
        rule_add_reads(next_test(study));
    } else {
        require(study, "method", method);
        require_effect(study);
    }
    vary(study, "path", field_of(study, "path"));
}

static void study_call(struct study *study)
{
    const char *method = field_of(study, "method");
    add_to_name(study, "mcp");
    add_to_name(study, field_of(study, "server"));
    add_to_name(study, method);
    require_same(study, "server");
    require(study, "method", method);
    if (string_equal(method, "tools/call") || string_equal(method, "prompts/get"))
        vary(study, "tool", field_of(study, "tool"));
}

/* What the sandbox said of itself earns the owner's calls nothing, since those run outside it. */
static void study_tool(struct study *study)
{
    struct value reported = value_field(study->input, SPAN("self_reported"));
    bool is_inside = reported.type == VALUE_BOOL && reported.boolean;
    add_to_name(study, is_inside ? "self-reported-tools" : "tools");
    buffer_printf(next_test(study), "%scontext.input.self_reported", is_inside ? "" : "!");
    vary(study, "tool", field_of(study, "tool"));
}

/* What only a server did is not for the agent. */
static void require_server(struct study *study)
{
    struct value ancestors = value_field(study->input, SPAN("ancestors"));
    for (size_t i = 0; ancestors.type == VALUE_SET && i < ancestors.set.count; i++) {
        const struct value *ancestor = &ancestors.set.items[i];
        struct span name = ancestor->type == VALUE_STRING ? ancestor->string : SPAN("");
        if (!span_skip(&name, "mcp:"))
            continue;
        add_to_name(study, arena_printf(study->arena, "server-%.*s", SPAN_ARG(name)));
        buffer_add_string(next_test(study), "context.input.ancestors.contains(");
        rule_add_string(&study->tests, arena_span(study->arena, ancestor->string));
        buffer_add_char(&study->tests, ')');
        return;
    }
}

bool need_of(struct need *need, const struct policy_event *request, bool for_review,
             struct grammars *grammars, struct arena *arena)
{
    *need = (struct need){.name = ""};
    struct study study = {need, request->input, grammars, arena};
    require_server(&study);
    if (string_equal(request->action, SHELL_EXEC)) {
        need->action = SHELL_EXEC;
        study_command(&study, for_review);
    } else if (string_equal(request->action, HTTP_REQUEST)) {
        need->action = HTTP_REQUEST;
        study_request(&study);
    } else if (string_equal(request->action, NET_CONNECT)) {
        need->action = NET_CONNECT;
        add_to_name(&study, "tunnel");
        require_destination(&study);
    } else if (string_equal(request->action, MCP_CALL)) {
        need->action = MCP_CALL;
        study_call(&study);
    } else if (string_equal(request->action, TOOL_CALL)) {
        need->action = TOOL_CALL;
        study_tool(&study);
    }
    need->tests = arena_span(arena, buffer_span(&study.tests));
    buffer_free(&study.tests);
    return need->action;
}
