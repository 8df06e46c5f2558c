#include "broker/authoring/learn/draft.h"

#include "broker/authoring/learn/widen.h"
#include "broker/authoring/rule_text.h"
#include "common/order.h"

static const char *key_of(const struct need *need, bool for_review, struct arena *arena)
{
    return arena_printf(arena, "%d %s %s %s %s", for_review, need->action, need->field ?: "",
                        need->tests, need->name);
}

/* At least what it takes in the text. */
static size_t cost_of(const char *value)
{
    size_t cost = 0;
    for (const unsigned char *c = (const unsigned char *)value; *c; c++)
        cost += *c < ' ' || *c > '~' ? strlen("\\u{7f}") : strchr("\"\\%?#*", *c) ? 3 : 1;
    return cost + strlen("\n    [context.input.subcommand].contains(\"\") ||");
}

static size_t place_of(const struct draft_rule *rule, const char *value)
{
    return LOWER_BOUND(i, rule->values.count, strcmp(rule->values.items[i], value) < 0);
}

static bool has_value(const struct draft_rule *rule, const char *value)
{
    size_t at = place_of(rule, value);
    return at < rule->values.count && string_equal(rule->values.items[at], value);
}

bool draft_is_contested(const struct draft *draft, const struct draft_rule *rule)
{
    cleanup_arena struct arena arena = {0};
    const struct draft_rule *allowed =
        names_find(&draft->by_need, span_of(key_of(&rule->need, false, &arena)));
    const struct draft_rule *refused = names_find(&(draft->left_out ?: draft)->by_need,
                                                  span_of(key_of(&rule->need, true, &arena)));
    for (size_t i = 0; allowed && refused && i < refused->values.count; i++) {
        if (!has_value(allowed, refused->values.items[i]))
            return true;
    }
    return false;
}

bool draft_rule_is_spare(const struct draft_rule *rule)
{
    return rule->for_review && rule->let_in == rule->actions && !rule->refusers[0];
}

static void add_value(struct draft *draft, struct draft_rule *rule, const char *value)
{
    size_t at = place_of(rule, value);
    vec_push(&rule->values, NULL);
    char **place = rule->values.items + at;
    memmove(place + 1, place, (rule->values.count - 1 - at) * sizeof *place);
    *place = copy_string(value);
    draft->values++;
    draft->bytes += cost_of(value);
}

void draft_widen(struct draft *draft, struct draft_rule *rule, int depth)
{
    cleanup_arena struct arena arena = {0};
    struct string_list folders = {arena_new(&arena, const char *, rule->values.count)};
    VEC_EACH (path, &rule->values) {
        folders.items[folders.count++] =
            widen_to_folder(arena_string(&arena, *path), depth, &arena);
        draft->values--;
        draft->bytes -= cost_of(*path);
        free(*path);
    }
    rule->values.count = 0;
    rule->depth = depth;
    VEC_EACH (folder, &folders) {
        if (!has_value(rule, *folder))
            add_value(draft, rule, *folder);
    }
}

static struct draft_rule *add_rule(struct draft *draft, const struct need *need, bool for_review)
{
    struct arena *arena = &draft->arena;
    struct draft_rule *rule = arena_new(arena, struct draft_rule, 1);
    *rule = (struct draft_rule){*need, for_review, .depth = -1};
    rule->need.name = arena_string(arena, need->name);
    rule->need.tests = arena_string(arena, need->tests);
    rule->need.value = NULL;
    draft->bytes += strlen(need->tests);
    names_set(&draft->by_need, arena, key_of(need, for_review, arena), rule);
    vec_push(&draft->rules, rule);
    return rule;
}

static void note_refuser(struct draft *draft, struct draft_rule *rule, const char *refuser)
{
    enum {
        LONGEST = 60
    };
    for (size_t i = 0; i < MOST_REFUSERS; i++) {
        if (!rule->refusers[i])
            rule->refusers[i] =
                arena_span(&draft->arena, (struct span){refuser, strnlen(refuser, LONGEST)});
        if (strncmp(rule->refusers[i], refuser, LONGEST) == 0)
            return;
    }
}

void draft_add(struct draft *draft, const struct policy_event *request, const char *refuser)
{
    cleanup_arena struct arena arena = {0};
    struct need need;
    if (!need_of(&need, request, refuser, draft->grammars, &arena))
        return;
    struct draft_rule *rule = names_find(&draft->by_need, span_of(key_of(&need, refuser, &arena)));
    const char *value =
        rule && rule->depth >= 0 ? widen_to_folder(need.value, rule->depth, &arena) : need.value;
    bool is_new = value && !(rule && has_value(rule, value));
    size_t cost = (rule ? 0 : strlen(need.tests)) + (is_new ? cost_of(value) : 0);
    if ((!rule && draft->rules.count == MOST_DRAFT_RULES) ||
        (is_new && draft->values == MOST_DRAFT_VALUES) ||
        (cost && draft->bytes + cost > MOST_DRAFT_BYTES))
        return;

    rule = rule ?: add_rule(draft, &need, refuser);
    rule->actions++;
    if (refuser && *refuser)
        note_refuser(draft, rule, refuser);
    if (!is_new)
        return;
    add_value(draft, rule, value);
    while (string_equal(need.field, "path") && rule->values.count > MOST_PATHS && rule->depth)
        draft_widen(draft, rule, rule->depth < 0 ? DEEPEST_FOLDER : rule->depth - 1);
}

bool draft_note_overlap(struct draft *draft, const struct policy_event *request,
                        const struct policy_decision *decision)
{
    bool ordinary = false;
    for (size_t i = 0; i < decision->rule_count; i++) {
        struct draft_rule *rule = names_find(&draft->by_id, span_of(decision->rules[i]->id));
        rule->let_in += !rule->for_review;
        ordinary |= !rule->for_review;
    }
    cleanup_arena struct arena arena = {0};
    struct need need;
    struct draft_rule *own = ordinary && need_of(&need, request, true, draft->grammars, &arena)
                                 ? names_find(&draft->by_need, span_of(key_of(&need, true, &arena)))
                                 : NULL;
    for (size_t i = 0; own && i < decision->rule_count; i++)
        own->let_in += string_equal(own->id, decision->rules[i]->id);
    return ordinary;
}

void draft_free(struct draft *draft)
{
    VEC_EACH (rule, &draft->rules) {
        VEC_EACH (value, &(*rule)->values)
            free(*value);
        free((*rule)->values.items);
    }
    free(draft->rules.items);
    arena_free(&draft->arena);
}
