#include "broker/history/outline.h"

#include "broker/history/encoding.h"
#include "common/text/text.h"

static struct value describe_files(const struct policy_source *sources, size_t count,
                                   struct arena *arena)
{
    struct value *files = arena_new(arena, struct value, count);
    int64_t start = 1;
    for (size_t i = 0; i < count; i++) {
        int64_t length =
            (int64_t)utf8_count(value_from_bytes(arena_span(arena, sources[i].text), arena).string);
        files[i] =
            RECORD_OF(arena, FIELD("name", value_from_bytes(sources[i].name, arena)),
                      FIELD("start", value_long(start)), FIELD("length", value_long(length)));
        start += length;
    }
    return value_list(files, count);
}

static struct value describe_rule(const struct policy_rule *rule, struct arena *arena)
{

    return RECORD_OF(arena, FIELD("id", value_from_bytes(rule->id, arena)),
                     FIELD("effect", value_from_bytes(rule->forbid ? "forbid" : "permit", arena)),
                     FIELD("ask", value_bool(rule->ask)),
                     FIELD("file", value_from_bytes(rule->file, arena)),
                     FIELD("line", value_long(rule->line)),
                     FIELD("description", value_or_absent(rule->description, arena)));
}

struct value outline_describe(const struct policy *policy, const struct policy_source *sources,
                              size_t count, struct arena *arena)
{
    size_t rule_count = 0;
    while (policy_rule_at(policy, rule_count))
        rule_count++;
    struct value *rules = arena_new(arena, struct value, rule_count);
    for (size_t i = 0; i < rule_count; i++)
        rules[i] = describe_rule(policy_rule_at(policy, i), arena);
    return RECORD_OF(arena, FIELD("files", describe_files(sources, count, arena)),
                     FIELD("rules", value_list(rules, rule_count)));
}
