#include "broker/authoring/scenario/expect.h"

#include "common/path.h"
#include "common/text/text.h"

/* The folder in an unnamed rule's "file:line" depends on the workspace, so it may be left out. */
static bool is_called(const struct policy_rule *rule, const char *name)
{
    return string_equal(rule->id, name) ||
           (starts_with(rule->id, rule->file) && string_equal(path_name(rule->id), name));
}

static bool was_decided_by(const struct verdict *verdict, const char *name)
{
    for (size_t i = 0; i < verdict->rule_count; i++) {
        if (is_called(verdict->rules[i], name))
            return true;
    }
    return false;
}

bool expectation_is_met(const struct expectation *expected, const struct verdict *verdict,
                        bool faulty)
{
    VEC_EACH (name, &expected->rules) {
        if (!was_decided_by(verdict, *name))
            return false;
    }
    return (expected->refused || expected->held) != verdict->allowed &&
           expected->held == verdict->needs_approval &&
           !(expected->by_default && (verdict->rule_count || faulty)) &&
           (expected->retry_after == ANY_RETRY || expected->retry_after == verdict->retry_after) &&
           (!expected->saying || strstr(verdict->refusal, expected->saying));
}

static void add_retry(struct buffer *out, int64_t seconds)
{
    buffer_add_string(out, seconds ? ", retry in " : ", no retry");
    if (seconds)
        text_add_duration(out, seconds);
}

static void add_if_unknown(struct buffer *out, const struct policy *policy, const char *name)
{
    struct suggestion nearest = {.word = span_of(name)};
    const struct policy_rule *rule;
    for (size_t i = 0; (rule = policy_rule_at(policy, i)); i++) {
        if (is_called(rule, name))
            return;
        suggestion_offer(&nearest, span_of(rule->id));
    }
    buffer_add_string(out, " (the policy has no such rule");
    if (nearest.best.size)
        buffer_printf(out, "; did you mean %.*s?", SPAN_ARG(nearest.best));
    buffer_add_char(out, ')');
}

const char *expectation_text(const struct expectation *expected, const struct policy *policy,
                             struct arena *arena)
{
    cleanup_buffer struct buffer out = {0};
    const char *verdict = expected->held ? "held" : expected->refused ? "refused" : "allowed";
    buffer_printf(&out, "%s%s", verdict, expected->by_default ? " by default" : "");
    VEC_EACH (name, &expected->rules) {
        buffer_printf(&out, " %s %s", name == expected->rules.items ? "by" : "and", *name);
        add_if_unknown(&out, policy, *name);
    }
    if (expected->retry_after != ANY_RETRY)
        add_retry(&out, expected->retry_after);
    if (expected->saying)
        buffer_printf(&out, ", saying \"%s\"", expected->saying);
    return arena_span(arena, buffer_span(&out));
}

const char *verdict_text(const struct verdict *verdict, const struct expectation *expected,
                         bool faulty, struct arena *arena)
{
    cleanup_buffer struct buffer out = {0};
    buffer_add_string(&out, verdict->allowed          ? "allowed"
                            : verdict->needs_approval ? "held"
                                                      : "refused");
    for (size_t i = 0; i < verdict->rule_count; i++)
        buffer_printf(&out, " %s %s", i ? "and" : "by", verdict->rules[i]->id);
    if (verdict->rule_count == 0 && !verdict->allowed)
        buffer_add_string(&out, faulty ? " whatever the policy says" : " by default");
    if (!verdict->allowed && expected->retry_after != ANY_RETRY)
        add_retry(&out, verdict->retry_after);
    return arena_span(arena, buffer_span(&out));
}
