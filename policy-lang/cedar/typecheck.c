#include "policy-lang/cedar/typecheck.h"

#include "policy-lang/cedar/checker.h"
#include "policy-lang/cedar/names.h"
#include "policy-lang/cedar/scope.h"

static bool can_hold(struct checker *checker, const struct rule *rule)
{
    const struct schema_action *action = checker->action;
    bool possible = false;
    for (size_t i = 0; i < action->principals.count && !checker->compiler->failed; i++) {
        for (size_t j = 0; j < action->resources.count; j++) {
            checker->principal = action->principals.items[i];
            checker->resource = action->resources.items[j];
            possible |= type_of(checker, rule->condition) != &type_never;
            /* Only Weir's few actions need them kept, for `futile_record`. */
            if (checker->compiler->standard)
                arena_free(&checker->types);
        }
    }
    return possible;
}

static void refuse_impossible(struct checker *checker, const struct rule *rule)
{
    struct compiler *compiler = checker->compiler;
    if (!checker->futile_test)
        refuse(compiler, rule->condition->place,
               "the rule can never apply\nno request has the principal, action and resource that "
               "it asks for");
    else
        refuse(compiler, place_within(checker->futile_test->place, checker->futile_name),
               "the rule can never apply, since none of its actions has this field\n%s",
               attribute_advice(compiler, checker->futile_record, checker->futile_name));
}

static void validate_rule(struct compiler *compiler, struct rule *rule, bool *applies)
{
    struct checker checker = {compiler};
    rule->impossible = true;
    for (size_t i = 0; i < compiler->schema->action_count && !compiler->failed; i++) {
        checker.action = &compiler->schema->actions[i];
        applies[i] = (scope_admits_action(rule, checker.action) || !scope_is_well_typed(rule)) &&
                     can_hold(&checker, rule);
        rule->impossible &= !applies[i];
    }
    /* `when { false }` is a fair way to switch a rule off. */
    if (rule->impossible && !checker.deliberate && !compiler->standard)
        refuse_impossible(&checker, rule);
    free(checker.guards.items);
    arena_free(&checker.types);
}

void typecheck_rule(struct compiler *compiler, struct rule *rule, bool *applies)
{
    if (rule->slot.source && !compiler->standard)
        refuse(compiler, rule->slot,
               "this slot makes the rule a template, and Weir links no templates\n"
               "write the entity in its place");
    if (checker_spend(compiler, rule->condition, compiler->schema->action_count) && !compiler->lax)
        validate_rule(compiler, rule, applies);
    /* A rule that cannot hold can still fail to evaluate, which the standard reports. */
    for (size_t i = 0; (compiler->standard || compiler->lax) && i < compiler->schema->action_count;
         i++)
        applies[i] = !rule->slot.source && scope_admits_action(rule, &compiler->schema->actions[i]);
}
