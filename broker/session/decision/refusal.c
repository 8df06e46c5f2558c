#include "broker/session/decision/refusal.h"

#include "broker/config/file_policy.h"
#include "broker/history/encoding.h"
#include "common/address.h"
#include "common/clock.h"
#include "common/text/text.h"

/* The whole stays within the 4 KB that the shim can print. */
enum {
    SUMMARY_BYTES = 200,
    PART_BYTES = 600,
    RULES_SHOWN = 4,
};

static void add_part(struct buffer *out, const char *text, size_t limit)
{
    size_t end = out->size + limit;
    text_add_printable(out, (struct span){text, strnlen(text, limit + 4)}, ESCAPE_NEWLINES);
    if (out->size <= end)
        return;
    buffer_resize(out, utf8_prefix(buffer_span(out), end).size);
    buffer_add_string(out, "...");
}

static const char *summary_of_call(struct value input, struct arena *arena)
{
    const char *method = string_field(input, "method", arena);
    const char *object = string_equal(method, "resources/read")
                             ? string_field(value_field(input, SPAN("args")), "uri", arena)
                             : string_field(input, "tool", arena);
    return arena_printf(arena, "%s %s%s%s", string_field(input, "server", arena), method,
                        *object ? " " : "", object);
}

static const char *summary_of_tool(struct value input, struct arena *arena)
{
    const char *shell = string_field(input, "shell", arena);
    const char *object = *shell ? shell : string_field(input, "file", arena);
    return arena_printf(arena, "%s%s%s", string_field(input, "tool", arena), *object ? " " : "",
                        object);
}

const char *summary_of(const char *action, struct value input, struct arena *arena)
{
    if (string_equal(action, SHELL_EXEC))
        return string_field(input, "command", arena);
    if (string_equal(action, MCP_CALL))
        return summary_of_call(input, arena);
    if (string_equal(action, TOOL_CALL))
        return summary_of_tool(input, arena);
    if (is_file_action(action))
        return arena_printf(arena, "%s %s", action + strlen("fs:"),
                            string_field(input, "path", arena));
    struct endpoint to = {string_field(input, "host", arena),
                          value_field(input, SPAN("port")).number};
    if (string_equal(action, NET_CONNECT))
        return arena_printf(arena, "connect %s", endpoint_text(to, 0, arena));
    const char *method = string_field(input, "method", arena);
    const char *scheme = string_field(input, "scheme", arena);
    return arena_printf(arena, "%s%s%s://%s%s", method, *method ? " " : "", scheme,
                        endpoint_text(to, usual_port_of(scheme), arena),
                        string_field(input, "path", arena));
}

const char *name_cause(const char *reason, struct span words, int64_t cause,
                       struct history *history, struct arena *arena)
{
    cleanup_arena struct arena scratch = {0};
    struct record record;
    struct error ignored;
    if (!cause || !history_get(history, cause, &record, &scratch, &ignored))
        return reason;
    cleanup_buffer struct buffer out = {0};
    buffer_add(&out, reason, words.data - reason);
    buffer_add_char(&out, '`');
    struct value input = decode_value(record.body, &scratch);
    add_part(&out,
             is_file_action(record.name.data) ? string_field(input, "path", &scratch)
                                              : summary_of(record.name.data, input, &scratch),
             SUMMARY_BYTES);
    return arena_printf(arena, "%s`%s", out.data, words.data + words.size);
}

static void add_rules(struct buffer *out, const struct policy_decision *decision)
{
    for (size_t i = 0; i < decision->rule_count && i < RULES_SHOWN; i++) {
        const struct policy_rule *rule = decision->rules[i];
        buffer_add_string(out, "  rule ");
        add_part(out, rule->id, SUMMARY_BYTES / 2);
        if (*rule->description)
            buffer_add_string(out, ": ");
        add_part(out, rule->description, PART_BYTES);
        buffer_add_char(out, '\n');
    }
    if (decision->rule_count > RULES_SHOWN)
        buffer_printf(out, "  and %zu more rules\n", decision->rule_count - RULES_SHOWN);
}

int64_t seconds_until_retry(const struct policy_decision *decision)
{
    return seconds_rounded_up(decision->retry_after);
}

const char *refusal_message(const struct action *action, const struct ruling *ruling,
                            struct arena *arena)
{
    const struct policy_decision *decision = &ruling->decision;
    cleanup_buffer struct buffer out = {0};
    buffer_add_string(&out, "weir: refused `");
    add_part(&out, summary_of(action->name, action->input, arena), SUMMARY_BYTES);
    buffer_add_string(&out, "`\n");
    add_rules(&out, decision);
    if (decision->rule_count == 0 && !action->fault) {
        const char *caller = string_field(action->input, "caller", arena);
        buffer_printf(&out, "  no rule of the policy permits it%s",
                      *caller ? "; its caller is " : "");
        add_part(&out, caller, SUMMARY_BYTES);
        buffer_add_char(&out, '\n');
    }
    if (ruling->permit) {
        buffer_printf(&out, "  the operator has to permit this %s; ask them to add:\n  ",
                      strstr(action->name, ":call") ? "call" : "host");
        add_part(&out, ruling->permit, PART_BYTES);
        buffer_add_char(&out, '\n');
    }
    if (*decision->reason) {
        buffer_add_string(&out, "  why: ");
        add_part(&out, decision->reason, PART_BYTES + SUMMARY_BYTES);
        buffer_add_char(&out, '\n');
    }
    if (decision->retry_after) {
        buffer_add_string(&out, "  retry in ");
        text_add_duration(&out, seconds_until_retry(decision));
        buffer_add_char(&out, '\n');
    }
    if (action->id)
        buffer_printf(&out, POINTER_TO_LOG "%lld\n", (long long)action->id);
    return arena_span(arena, buffer_span(&out));
}

const char *waiting_message(const struct action *action, int64_t microseconds, struct arena *arena)
{
    cleanup_buffer struct buffer out = {0};
    buffer_add_string(&out, "weir: `");
    add_part(&out, summary_of(action->name, action->input, arena), SUMMARY_BYTES);
    buffer_add_string(&out, "` waits up to ");
    text_add_duration(&out, seconds_rounded_up(microseconds));
    buffer_add_string(&out, " for a person to answer, outside the sandbox, with `weir approve`\n");
    return arena_span(arena, buffer_span(&out));
}

const char *notice_message(const char *text, struct arena *arena)
{
    cleanup_buffer struct buffer printable = {0};
    text_add_printable(&printable, span_of(text), ESCAPE_NEWLINES);
    return arena_printf(arena, "weir: %s\n", buffer_string(&printable));
}
