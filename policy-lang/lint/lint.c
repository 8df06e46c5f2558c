/* Runs the checks, and has those of a rule's own logic. */
#include "policy-lang/files/mentions.h"
#include "policy-lang/lint/linter.h"
#include "policy-lang/literals.h"

enum {
    LINT_WORK_LIMIT = 400000000
};

struct finding *add_finding(struct linter *linter, const char *kind, struct place place,
                            const char *format, ...)
{
    struct findings *findings = &linter->findings;
    struct finding *finding = &findings->items[findings->count];
    if (findings->count == MAX_FINDINGS)
        return finding;
    cleanup_buffer struct buffer text = {0};
    va_list args;
    va_start(args, format);
    buffer_vprintf(&text, format, args);
    va_end(args);
    struct error err;
    refuse(&(struct compiler){linter->arena, linter->policy->schema, &err}, place, "%s",
           buffer_string(&text));
    *finding =
        (struct finding){&linter->rule->about, kind, arena_string(linter->arena, err.message)};
    /* A macro may use its argument twice. */
    VEC_EACH (earlier, findings)
        if (string_equal(earlier->message, finding->message))
            return finding;
    findings->count++;
    return finding;
}

bool rule_may_apply(struct linter *linter, size_t action)
{
    if (action != ANY_ACTION &&
        !rule_reaches(linter->rule, &linter->policy->schema->actions[action]))
        return false;
    return claims_may_hold(&linter->logic, action, &(struct claim){linter->rule->condition, true});
}

static bool may_be(struct linter *linter, const struct node *condition, bool value)
{
    return claims_may_hold(&linter->logic, ANY_ACTION, &(struct claim){condition, value});
}

/* A chain that one operand settles, as `false && ...` does, was written so on purpose. */
static void check_chain(struct linter *linter, const struct node *chain)
{
    bool is_and = chain->kind == NODE_AND;
    if (may_be(linter, chain, is_and))
        return;
    for (size_t i = 0; i < chain->count; i++)
        if (!may_be(linter, chain->children[i], is_and))
            return;
    struct place place = chain == linter->rule->condition ? linter->rule->place : chain->place;
    if (is_and)
        add_finding(linter, "never-holds", place,
                    "these conditions never hold together\nevery `when` and `&&` must hold at "
                    "once; for one of several values, write `||` or `[a, b].contains(x)`");
    else
        add_finding(linter, "always-holds", place,
                    "one of these conditions always holds\nfor none of several values, write `&&` "
                    "or `![a, b].contains(x)`");
}

/* What a conjunction says that `program` equals, or NULL. */
static const struct node *required_program(const struct node *node)
{
    for (size_t i = 0; node->kind == NODE_AND && i < node->count; i++) {
        const struct node *program = required_program(node->children[i]);
        if (program)
            return program;
    }
    for (int side = 0; side < 2 && node->kind == NODE_COMPARE && node->comparison == EQUAL; side++)
        if (span_is(node_input_field(node->children[side]), "program"))
            return node->children[!side];
    return NULL;
}

static void check_condition(struct linter *linter, const struct node *node,
                            const struct node *program, bool eases)
{
    if (node->kind == NODE_TEMPORAL) {
        check_temporal(linter, node, eases);
        return;
    }
    if (node->kind == NODE_AND || node->kind == NODE_OR)
        check_chain(linter, node);
    program = node->kind == NODE_AND ? required_program(node) ?: program : program;
    if (node->kind == NODE_LIKE)
        check_glob(linter, node_input_field(node->children[0]), node);
    for (int side = 0; side < 2 && node_tests_equality(node); side++)
        check_literal(linter, ANY_ACTION, program, node_input_field(node->children[side]),
                      node->children[!side]);
    for (size_t i = 0; i < node->count; i++) {
        const struct node *child = node->children[i];
        /* `if temporal { ... } then false else ...` turns it round too. */
        bool turns =
            node->kind == NODE_NOT ||
            (node->kind == NODE_IF && i == 0 &&
             (!may_be(linter, node->children[1], true) || !may_be(linter, node_last(node), false)));
        check_condition(linter, child, program, eases != turns);
    }
}

struct findings policy_lint(const struct policy *policy, const struct tool_lore *lore,
                            struct arena *arena)
{
    struct linter linter = {policy, lore, .arena = arena};
    linter.logic = (struct logic){policy->schema, policy->standard, .work = LINT_WORK_LIMIT};
    linter.findings.items = arena_new(arena, struct finding, MAX_FINDINGS + 1);
    VEC_EACH (rule, &policy->program.rules) {
        if (rule->slot.source) /* a template says nothing until it is linked */
            continue;
        linter.rule = rule;
        if (rule->impossible && policy->standard)
            add_finding(&linter, "never-holds", rule->place,
                        "this rule holds for no request that the schema allows\ncheck its scope "
                        "against the actions' `appliesTo`")
                ->is_warning = true;
        check_condition(&linter, rule->condition, NULL, !rule->about.forbid);
        if (!rule->about.forbid)
            check_permit(&linter);
        if (linter.logic.work > 0 && linter.findings.count < MAX_FINDINGS)
            continue;
        linter.findings.items[linter.findings.count++] = (struct finding){
            .kind = "unfinished",
            .message = arena_printf(
                arena, "%s:%d: checking stopped here\n%s", rule->about.file, rule->about.line,
                linter.logic.work > 0
                    ? "mend the findings above, and check again"
                    : "the rules are too many to compare; check each file alone")};
        break;
    }
    return linter.findings;
}
