/* A draft as text. The agent's words reach it only as strings, and in ids as letters and digits. */
#include <ctype.h>

#include "broker/authoring/learn/draft.h"
#include "broker/authoring/rule_text.h"
#include "broker/session/decision/decider.h"
#include "common/text/text.h"

enum {
    LONGEST_ID = 60
};

static int rank_of(const struct draft_rule *rule)
{
    static const char *const actions[] = {SHELL_EXEC, HTTP_REQUEST, NET_CONNECT, MCP_CALL,
                                          TOOL_CALL};
    int rank = 0;
    while (rank + 1 < (int)COUNT_OF(actions) && !string_equal(actions[rank], rule->need.action))
        rank++;
    return rank + rule->for_review * (int)COUNT_OF(actions);
}

static int compare_rules(const void *first, const void *second)
{
    const struct draft_rule *a = *(struct draft_rule *const *)first;
    const struct draft_rule *b = *(struct draft_rule *const *)second;
    return rank_of(a) - rank_of(b)
               ?: strcmp(a->need.name, b->need.name)
                      ?: strcmp(a->need.tests, b->need.tests)
                             ?: strcmp(a->need.field ?: "", b->need.field ?: "");
}

static void give_id(struct draft *draft, struct draft_rule *rule)
{
    cleanup_buffer struct buffer id = {0};
    buffer_add_string(&id, rule->for_review ? "review/" : "");
    size_t start = id.size;
    bool gap = false;
    for (const char *c = rule->need.name; *c && id.size < LONGEST_ID; c++) {
        bool fits = isalnum((unsigned char)*c) || *c == '.' || *c == '_';
        if (fits)
            buffer_printf(&id, "%s%c", gap && id.size > start ? "-" : "", tolower(*c));
        gap = !fits;
    }
    buffer_add_string(&id, id.size == start ? "unnamed" : "");
    size_t stem = id.size;
    for (int number = 2; names_find(&draft->by_id, buffer_span(&id)); number++) {
        buffer_resize(&id, stem);
        buffer_printf(&id, "-%d", number);
    }
    rule->id = arena_string(&draft->arena, id.data);
    names_set(&draft->by_id, &draft->arena, rule->id, rule);
}

static bool has_paths(const struct draft_rule *rule)
{
    return rule->need.field && string_equal(rule->need.field, "path");
}

static bool is_within_another(const struct draft_rule *rule, const char *path)
{
    VEC_EACH (other, &rule->values) {
        size_t size = strcspn(*other, WILDCARD);
        if (*other != path && (*other)[size] && strncmp(*other, path, size) == 0)
            return true;
    }
    return false;
}

static void add_values(const struct draft *draft, const struct draft_rule *rule, struct buffer *out)
{
    cleanup_vec VEC(const char *) values = {0};
    VEC_EACH (value, &rule->values) {
        if (!has_paths(rule) || !is_within_another(rule, *value))
            vec_push(&values, *value);
    }
    if (!values.count)
        return;
    buffer_add_string(out, "\nwhen { ");
    need_add_values(out, rule->need.field, (struct string_list){values.items, values.count},
                    draft->grammars);
    buffer_add_string(out, " }");
}

static void add_comment(const struct draft_rule *rule, struct buffer *out)
{
    static const char *const nouns[] = {"command", "request", "connection", "call", "tool call"};
    size_t count = rule->actions;
    buffer_printf(out, "// %s%zu %s%s", rule->for_review ? "REVIEW: " : "", count,
                  nouns[rank_of(rule) % COUNT_OF(nouns)], count == 1 ? "" : "s");
    buffer_add_string(out, rule->for_review ? ", refused" : "");
    for (size_t i = 0; i < MOST_REFUSERS && rule->refusers[i]; i++) {
        buffer_add_string(out, i ? ", " : " by ");
        text_add_printable(out, span_of(rule->refusers[i]), ESCAPE_NEWLINES);
    }
    buffer_add_string(out, rule->crowded ? ", with too many paths to list.\n" : ".\n");
    if (rule->let_in && rule->for_review)
        buffer_printf(out,
                      "// A rule above permits %zu of them too, so only a forbid keeps all out.\n",
                      rule->let_in);
    else if (rule->let_in)
        buffer_printf(out, "// REVIEW: it also permits %zu that %s refused.\n", rule->let_in,
                      rule->let_in == 1 ? "was" : "were");
}

/* The next run will read other files in the same folders. But where some of a host's were refused,
 * the path may have been the reason. */
static void settle(struct draft *draft)
{
    qsort(draft->rules.items, draft->rules.count, sizeof *draft->rules.items, compare_rules);
    VEC_EACH (item, &draft->rules) {
        struct draft_rule *rule = *item;
        give_id(draft, rule);
        rule->crowded = rule->depth >= 0;
        if (rule->need.reads && !rule->crowded && !draft_is_contested(draft, rule))
            draft_widen(draft, rule, DEEPEST_FOLDER);
    }
}

void draft_write(struct draft *draft, struct buffer *out)
{
    if (draft->rules.count && !draft->by_id.count)
        settle(draft);
    bool reviewing = false;
    VEC_EACH (item, &draft->rules) {
        const struct draft_rule *rule = *item;
        if (draft_rule_is_spare(rule))
            continue;
        if (rule->for_review && !reviewing)
            buffer_add_string(out,
                              "\n// FOR REVIEW. The rules below permit what was refused, or would "
                              "have been but for --observe.\n"
                              "// Delete each one that should stay refused.\n");
        reviewing = rule->for_review;
        buffer_add_char(out, '\n');
        add_comment(rule, out);
        buffer_printf(out, "@id(\"%s\")\n", rule->id);
        rule_add_permit(out, rule->need.action);
        buffer_printf(out, "\nwhen { %s }", rule->need.tests);
        add_values(draft, rule, out);
        buffer_add_string(out, ";\n");
    }
}
