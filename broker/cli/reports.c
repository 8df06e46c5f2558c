#include "broker/cli/reports.h"

#include <stdio.h>

#include "broker/cli/rows.h"
#include "broker/config/file_policy.h"
#include "broker/history/encoding.h"
#include "common/members.h"
#include "common/text/text.h"

enum {
    CLAUSE_COLUMNS = 8,
    VALUE_COLUMNS = 7,
};

static void print_json_line(const struct buffer *json)
{
    cleanup_buffer struct buffer line = {0};
    json_add_for_terminal(&line, buffer_span(json));
    puts(buffer_string(&line));
}

void report_as_json(json_t *object)
{
    cleanup_buffer struct buffer json = {0};
    encode_json(&json, object);
    print_json_line(&json);
}

void report_value(struct value record)
{
    cleanup_buffer struct buffer json = {0};
    encode_value(&json, record);
    print_json_line(&json);
}

void say(int indent, const char *format, ...)
{
    cleanup_buffer struct buffer text = {0}, line = {0};
    va_list args;
    va_start(args, format);
    buffer_vprintf(&text, format, args);
    va_end(args);
    text_add_printable(&line, buffer_span(&text), ESCAPE_NEWLINES);
    printf("%*s%s\n", indent, "", buffer_string(&line));
}

static bool has(json_t *object, const char *key, const char *text)
{
    return string_equal(text_in(object, key), text);
}

/* Strings or numbers, between commas. */
static const char *list_in(json_t *object, const char *key, struct arena *arena)
{
    cleanup_buffer struct buffer list = {0};
    size_t index;
    json_t *item;
    json_array_foreach (json_object_get(object, key), index, item) {
        buffer_add_string(&list, index ? ", " : "");
        if (json_is_string(item))
            buffer_add_string(&list, json_string_value(item));
        else
            buffer_printf(&list, "%lld", (long long)json_integer_value(item));
    }
    return arena_span(arena, buffer_span(&list));
}

static const char *rules_in(json_t *object, const char *key, struct arena *arena)
{
    return arena_printf(arena, "rule%s %s",
                        json_array_size(json_object_get(object, key)) == 1 ? "" : "s",
                        list_in(object, key, arena));
}

static const char *value_in(json_t *condition)
{
    json_t *value = json_object_get(condition, "value");
    if (json_is_boolean(value))
        return json_is_true(value) ? "true" : "false";
    return json_string_value(value) ?: "-";
}

static void print_conditions(json_t *whole, int indent)
{
    size_t index, inner;
    json_t *condition, *item;
    json_array_foreach (json_object_get(whole, "conditions"), index, condition) {
        int clause = *text_in(condition, "clause") ? CLAUSE_COLUMNS : 0;
        int below = indent + clause + VALUE_COLUMNS;
        say(indent, "%-*s%-*s%s", clause, text_in(condition, "clause"), VALUE_COLUMNS,
            value_in(condition), text_in(condition, "text"));
        json_array_foreach (json_object_get(condition, "operands"), inner, item)
            say(below + 2, "%s is %s", text_in(item, "text"), text_in(item, "value"));
        if (*text_in(condition, "reason"))
            say(below + 2, "%s", text_in(condition, "reason"));
        if (json_is_true(json_object_get(condition, "more_events")))
            say(below + 2, "the latest of them:");
        json_array_foreach (json_object_get(condition, "events"), inner, item)
            say(below + 2, "action %-5lld %.19sZ  %-8s  %s", number_in(item, "id"),
                text_in(item, "time"), text_in(item, "event"), text_in(item, "summary"));
        print_conditions(condition, indent + clause + 2);
    }
}

static void print_rule(json_t *rule, struct arena *arena)
{
    const char *place =
        arena_printf(arena, "%s:%lld", text_in(rule, "file"), number_in(rule, "line"));
    const char *name = has(rule, "id", place)
                           ? arena_printf(arena, "at %s", place)
                           : arena_printf(arena, "%s (%s)", text_in(rule, "id"), place);
    const char *outcome = has(rule, "value", "error")    ? "fails to evaluate"
                          : has(rule, "role", "decided") ? "holds"
                          : has(rule, "role", "passed")  ? "does not hold, so it let this pass"
                                                        : "is among the nearest, but does not hold";
    putchar('\n');
    say(0, "%s %s %s", text_in(rule, "effect"), name, outcome);
    if (*text_in(rule, "description"))
        say(2, "%s", text_in(rule, "description"));
    print_conditions(rule, 2);
}

static bool is_on_file(json_t *row)
{
    return is_file_action(text_in(row, "action"));
}

static const char *grounds_of(json_t *why, struct arena *arena)
{
    if (has(why, "decided_by", "fault"))
        return " by Weir itself, whatever the policy says";
    if (has(why, "decided_by", "observer"))
        return " under --observe, though the policy permits it";
    if (has(why, "decided_by", "grant"))
        return arena_printf(arena, " as %s: a configured server needs no permit",
                            list_in(why, "rules", arena));
    if (has(why, "decided_by", "witness"))
        return ": it had happened when Weir learnt of it, so no rule was asked";
    if (has(why, "decided_by", "default"))
        return is_on_file(why) ? ": no rule forbids it, and a file needs no permit"
                               : ": no rule permits it";
    return arena_printf(arena, " by %s", rules_in(why, "rules", arena));
}

void report_why(json_t *why)
{
    cleanup_arena struct arena arena = {0};
    long long parent = number_in(why, "parent"), first = number_in(why, "round_of");
    say(0, "Action %lld: %s", number_in(why, "id"), text_in(why, "summary"));
    say(2, "at %.19sZ, by agent %s in session %s%s%s", text_in(why, "time"), text_in(why, "agent"),
        text_in(why, "session"), parent ? arena_printf(&arena, ", under action %lld", parent) : "",
        first ? arena_printf(&arena, ", as a further round of action %lld", first) : "");
    bool observed = json_is_true(json_object_get(why, "would_deny"));
    say(0, "%s%s",
        observed                      ? "Let through by --observe. It would have been refused"
        : has(why, "verdict", "deny") ? "Refused"
                                      : "Allowed",
        grounds_of(why, &arena));
    if (*text_in(why, "reason"))
        say(2, "why: %s", text_in(why, "reason"));
    size_t index;
    json_t *item;
    json_array_foreach (json_object_get(why, "notes"), index, item)
        say(0, "%s", json_string_value(item));
    if (json_array_size(json_object_get(why, "lacks")))
        say(0, "It failed, and names what the sandbox lacks:");
    json_array_foreach (json_object_get(why, "lacks"), index, item)
        say(2, "%s", json_string_value(item));
    json_t *rules = json_object_get(why, "explained");
    if (has(why, "decided_by", "default") && !first && !is_on_file(why) &&
        !json_array_size(rules) && json_is_true(json_object_get(why, "agrees")))
        say(0, "The policy has no permit that could apply to %s.", text_in(why, "action"));
    json_array_foreach (rules, index, item)
        print_rule(item, &arena);
}

static void print_verdict(json_t *row, struct arena *arena)
{
    const char *change =
        has(row, "type", "change")
            ? arena_printf(arena, "%s -> %s", text_in(row, "recorded"), text_in(row, "verdict"))
        : has(row, "type", "observed") ? "would deny"
                                       : arena_printf(arena, "%s?", text_in(row, "recorded"));
    say(0, "%6lld  %.19sZ  %-13s  %s", number_in(row, "id"), text_in(row, "time"), change,
        text_in(row, "summary"));
    const char *reason = text_in(row, "reason");
    if (json_array_size(json_object_get(row, "rules")))
        say(8, "%s%s%s", rules_in(row, "rules", arena), *reason ? ": " : "", reason);
    else
        say(8, "%s",
            *reason           ? reason
            : is_on_file(row) ? "no rule forbids it"
                              : "no rule permits it");
    if (json_array_size(json_object_get(row, "rests_on")))
        say(8, "uncertain, for what the history lacks: %s", list_in(row, "rests_on", arena));
}

static void print_gap(json_t *gap, struct arena *arena)
{
    long long count = number_in(gap, "action_count"), verdicts = number_in(gap, "verdicts");
    long long unnamed = count - (long long)json_array_size(json_object_get(gap, "actions"));
    say(0, "The history lacks %s (%s).", text_in(gap, "lacks"), text_in(gap, "gap"));
    say(2, "needed by %s", rules_in(gap, "rules", arena));
    if (count)
        say(2, "missing for action%s %s%s", count == 1 ? "" : "s", list_in(gap, "actions", arena),
            unnamed ? arena_printf(arena, " and %lld more", unnamed) : "");
    say(2, "%lld verdict%s on that", verdicts, verdicts == 1 ? " rests" : "s rest");
}

static void print_summary(json_t *summary)
{
    long long all = number_in(summary, "decisions"), changed = number_in(summary, "changed");
    long long prevented = number_in(summary, "prevented");
    long long refused = number_in(summary, "observed_refused");
    long long permitted = number_in(summary, "observed_permitted");
    if (changed)
        say(0, "%lld of %lld decision%s would change: %lld to deny, %lld to allow.", changed, all,
            all == 1 ? "" : "s", number_in(summary, "newly_refused"),
            number_in(summary, "newly_allowed"));
    else
        say(0, "0 of %lld decision%s would change.", all, all == 1 ? "" : "s");
    if (prevented)
        say(0, "%lld more would not arise, since what started %s would be refused.", prevented,
            prevented == 1 ? "it" : "them");
    if (refused || permitted)
        say(0, "Of the %lld that only --observe let through, it permits %lld and refuses %lld.",
            refused + permitted, permitted, refused);
}

void report_rerun(json_t *row)
{
    cleanup_arena struct arena arena = {0};
    if (has(row, "type", "summary"))
        print_summary(row);
    else if (has(row, "type", "gap"))
        print_gap(row, &arena);
    else
        print_verdict(row, &arena);
}
