/* Finds a temporal permit whose requests are all permitted without it. Permits add up, so it holds
 * nothing back. */
#include "policy-lang/lint/linter.h"

static bool looks_back(const struct node *node)
{
    for (size_t i = 0; node->kind != NODE_TEMPORAL && i < node->count; i++)
        if (looks_back(node->children[i]))
            return true;
    return node->kind == NODE_TEMPORAL;
}

static bool may_be(struct logic *logic, size_t action, const struct node *held,
                   const struct node *other, bool value)
{
    return claims_may_hold(logic, action,
                           &(struct claim){held, true, &(struct claim){other, value}});
}

/* A plain permit that covers the rule's requests for the action, alone or with others, or NULL. */
static const struct rule *find_cover(struct linter *linter, size_t action)
{
    struct logic *logic = &linter->logic;
    const struct node *condition = linter->rule->condition;
    cleanup_arena struct arena arena = {0};
    const struct claim *none_holds = NULL;
    const struct rule *first = NULL;
    VEC_EACH (item, &linter->policy->actions[action].rules) {
        const struct rule *other = *item;
        logic->work--;
        if (other->about.forbid || (other->patience && looks_back(other->condition)) ||
            !may_be(logic, action, condition, other->condition, true))
            continue;
        if (!may_be(logic, action, condition, other->condition, false))
            return other;
        struct claim *claim = arena_new(&arena, struct claim, 1);
        *claim = (struct claim){other->condition, false, none_holds};
        none_holds = claim;
        first = first ?: other;
    }
    return claims_may_hold(logic, action, &(struct claim){condition, true, none_holds}) ? NULL
                                                                                        : first;
}

/* Whether the rule singles out some of the requests that the cover permits. If not, the cover is
 * an exception to the rule, such as "and commands at any time". */
static bool singles_out(struct linter *linter, size_t action, const struct node *condition,
                        const struct rule *cover)
{
    if (condition->kind != NODE_AND)
        return !looks_back(condition) &&
               may_be(&linter->logic, action, cover->condition, condition, false);
    for (size_t i = 0; i < condition->count; i++)
        if (singles_out(linter, action, condition->children[i], cover))
            return true;
    return false;
}

static void report_moot(struct linter *linter, size_t action, const struct rule *cover)
{
    const struct policy_rule *about = &cover->about;
    const char *name =
        about->named ? arena_printf(linter->arena, "rule %s", about->id) : "the rule";
    add_finding(
        linter, "moot-permit", linter->rule->place,
        "this permit holds nothing back: %s at %s:%d permits the same %.*s requests "
        "whatever has happened\nmake it a `forbid` with `unless temporal { ... }`, or leave "
        "these requests out of that rule",
        name, about->file, about->line, SPAN_ARG(linter->policy->schema->actions[action].name));
}

static void check_permit_of_files(struct linter *linter)
{
    const struct schema *schema = linter->policy->schema;
    for (size_t action = 0; action < schema->action_count; action++) {
        if (!schema->actions[action].on_file || !rule_may_apply(linter, action))
            continue;
        add_finding(linter, "file-permit", linter->rule->place,
                    "%.*s needs no permit, so this rule restricts nothing, and only has it "
                    "logged\nto allow only some files, write a `forbid` with `unless { ... }`",
                    SPAN_ARG(schema->actions[action].name))
            ->is_warning = true;
        return;
    }
}

void check_permit(struct linter *linter)
{
    const struct node *condition = linter->rule->condition;
    check_permit_of_files(linter);
    if (!looks_back(condition))
        return;
    const struct rule *last_cover = NULL;
    size_t covered = 0;
    bool matters = false;
    for (size_t action = 0; action < linter->policy->schema->action_count; action++) {
        if (!rule_may_apply(linter, action))
            continue;
        linter->logic.lore = linter->lore;
        const struct rule *cover = find_cover(linter, action);
        linter->logic.lore = NULL;
        if (cover && singles_out(linter, action, condition, cover)) {
            report_moot(linter, action, cover);
            return;
        }
        matters |= !cover;
        last_cover = cover;
        covered = action;
    }
    if (last_cover && !matters)
        report_moot(linter, covered, last_cover);
}
