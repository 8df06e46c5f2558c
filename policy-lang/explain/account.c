#include "policy-lang/explain/account.h"

#include <inttypes.h>
#include <time.h>

#include "common/order.h"
#include "policy-lang/cedar/extension.h"
#include "policy-lang/explain/explain.h"
#include "policy-lang/explain/reliance.h"

enum {
    MOST_OPERANDS = 16,
    /* Each condition is evaluated again for each that it is a part of. */
    ACCOUNT_WORK = 16 * WORK_LIMIT,
};

struct accountant {
    struct inquiry inquiry;
    struct arena *arena;
    const bool *reached; /* the formulas whose past the monitor has seen */
    bool lacks_opener;
};

/* Where a condition stands in its rule. */
struct standing {
    const struct node *call; /* the macro that the condition around it is written in */
    bool refuses_if_true;
    bool moot; /* an earlier operand has settled what it is a part of */
};

static bool has_formula(const struct accountant *accountant, const struct node *node, bool reached)
{
    if (node->kind == NODE_TEMPORAL)
        return accountant->reached[node->formula->index] == reached;
    for (size_t i = 0; i < node->count; i++)
        if (has_formula(accountant, node->children[i], reached))
            return true;
    return false;
}

/* An evaluation that notes when it comes to a formula whose value can't be told. */
struct trial {
    struct evaluation evaluation; /* first, so that its `temporal` can find the rest */
    struct accountant *accountant;
    bool blind;
    bool looked_back;
};

static bool try_formula(struct evaluation *evaluation, const struct formula *formula)
{
    struct trial *trial = (struct trial *)evaluation;
    struct evaluation *real = &trial->accountant->inquiry.evaluation;
    trial->looked_back = true;
    trial->blind |= !trial->accountant->reached[formula->index];
    if (trial->blind)
        return false;
    real->work = evaluation->work;
    bool holds = real->temporal(real, formula);
    evaluation->work = real->work;
    evaluation->fault = take_pointer(&real->fault);
    evaluation->unknown = real->unknown;
    return holds;
}

struct result {
    enum finding_value value;
    const char *fault;
    bool looked_back;
};

static struct result try(struct accountant *accountant, const struct node *node)
{
    struct evaluation *real = &accountant->inquiry.evaluation;
    struct trial trial = {*real, accountant};
    trial.evaluation.temporal = try_formula;
    bool holds = evaluate_condition(&trial.evaluation, node);
    real->work = trial.evaluation.work;
    if (trial.blind)
        return (struct result){NOT_EVALUATED};
    const char *fault = trial.evaluation.fault;
    return (struct result){fault   ? FOUND_FAULT
                           : holds ? FOUND_TRUE
                                   : FOUND_FALSE,
                           fault, trial.looked_back};
}

static const char *text_of(struct arena *arena, const struct node *node, const struct node *call)
{
    bool starts_macro = node->place.call && node->place.call != call;
    return place_excerpt(arena, starts_macro ? node->place.call->place : node->place);
}

static const char *describe(struct value value, struct arena *arena)
{
    struct tm date;
    char spelt[40];
    if (value.type == VALUE_DATETIME && gmtime_r(&(time_t){value.number / SECOND_MS}, &date) &&
        strftime(spelt, sizeof spelt, "%FT%TZ", &date))
        return arena_string(arena, spelt);
    if (value.type == VALUE_DURATION)
        return arena_printf(arena, "%" PRId64 "h%" PRId64 "m%" PRId64 "s", value.number / HOUR_MS,
                            imaxabs(value.number / MINUTE_MS % 60),
                            imaxabs(value.number / SECOND_MS % 60));
    return value_text(arena, &value);
}

/* As in `context.input.host`, even where a macro spells it otherwise. NULL if it is no path. */
static const char *path_of(const struct node *node, struct arena *arena)
{
    if (request_part_name(node->kind))
        return request_part_name(node->kind);
    const char *record = node->kind == NODE_ATTRIBUTE ? path_of(node->children[0], arena) : NULL;
    if (!record)
        return NULL;
    cleanup_buffer struct buffer name = {0};
    text_add_printable(&name, node->name, ESCAPE_NEWLINES);
    return arena_printf(arena, "%s.%s", record, buffer_string(&name));
}

static bool was_respelt(const struct node *node)
{
    struct span text = node->place.text;
    return node->kind == NODE_LITERAL && node->value.type == VALUE_STRING && text.size >= 2 &&
           text.data[0] == '"' && !memchr(text.data, '\\', text.size) &&
           !span_equal((struct span){text.data + 1, text.size - 2}, node->value.string);
}

static void add_operand(struct accountant *accountant, struct finding *finding, const char *text,
                        const struct node *node)
{
    for (size_t i = 0; i < finding->operand_count; i++)
        if (string_equal(finding->operands[i].text, text))
            return;
    if (finding->operand_count == MOST_OPERANDS)
        return;
    struct evaluation *evaluation = &accountant->inquiry.evaluation;
    struct value value = evaluate(evaluation, node);
    bool failed = take_pointer(&evaluation->fault);
    if (!failed && value.type == VALUE_RECORD)
        return;
    finding->operands =
        finding->operands ?: arena_new(accountant->arena, struct operand, MOST_OPERANDS);
    finding->operands[finding->operand_count++] =
        (struct operand){text, failed ? "missing or unusable" : describe(value, accountant->arena)};
}

/* Adds the request's values within an expression. Returns whether there are any. */
static bool add_inputs(struct accountant *accountant, struct finding *finding,
                       const struct node *node)
{
    const char *path = path_of(node, accountant->arena);
    if (path || was_respelt(node))
        add_operand(accountant, finding, path ?: place_excerpt(accountant->arena, node->place),
                    node);
    bool varies = path;
    for (size_t i = 0; !path && i < node->count; i++)
        varies |= add_inputs(accountant, finding, node->children[i]);
    return varies;
}

static void add_operands(struct accountant *accountant, struct finding *finding,
                         const struct node *test)
{
    if (path_of(test, accountant->arena))
        return;
    for (size_t i = 0; i < test->count; i++) {
        const struct node *operand = test->children[i];
        if (add_inputs(accountant, finding, operand) && !path_of(operand, accountant->arena) &&
            !has_formula(accountant, operand, false))
            add_operand(accountant, finding, text_of(accountant->arena, operand, test->place.call),
                        operand);
    }
}

static int order_evidence(const void *a, const void *b)
{
    const struct evidence *left = a, *right = b;
    if (!left->position || !right->position)
        return !right->position - !left->position;
    return ORDER(left->position, right->position);
}

static void adopt(struct accountant *accountant, struct finding *finding,
                  const struct explanation *explanation)
{
    if (take_pointer(&accountant->inquiry.evaluation.fault))
        return;
    finding->reason = arena_span(accountant->arena, buffer_span(&explanation->text));
    accountant->lacks_opener |= explanation->lacks_opener;
    finding->cause = explanation->cause;
    finding->cause_words = (struct span){finding->reason + explanation->cause_start,
                                         explanation->cause_end - explanation->cause_start};
    finding->more_evidence = explanation->more_evidence;
    finding->evidence_count = explanation->evidence.count;
    finding->evidence = arena_copy(accountant->arena, explanation->evidence.items,
                                   finding->evidence_count, sizeof *finding->evidence);
    qsort(finding->evidence, finding->evidence_count, sizeof *finding->evidence, order_evidence);
}

/* The outermost conjuncts of a formula share no variable, so each has a value of its own. */
static void find_conjuncts(struct accountant *accountant, struct finding *finding,
                           const struct formula *formula, const struct node *call, bool refuses)
{
    size_t count = 0;
    for (const struct step *step = formula->plan; step; step = step->next)
        count++;
    finding->parts = arena_new(accountant->arena, struct finding, count);
    for (const struct step *step = formula->plan; step; step = step->next) {
        cleanup_explanation struct explanation explanation = {refuses, true};
        bool holds = explain_conjunct(&accountant->inquiry, formula, step, &explanation);
        struct finding *part = &finding->parts[finding->part_count++];
        *part = (struct finding){"", text_of(accountant->arena, step->node, call),
                                 holds ? FOUND_TRUE : FOUND_FALSE, ""};
        if (accountant->inquiry.evaluation.fault)
            part->value = NOT_EVALUATED;
        adopt(accountant, part, &explanation);
    }
}

static void find_in_past(struct accountant *accountant, struct finding *finding,
                         const struct node *block, struct standing standing)
{
    const struct formula *formula = block->formula;
    for (size_t i = 0; i < formula->slot_count; i++)
        if (formula->slots[i].source)
            add_inputs(accountant, finding, formula->slots[i].source);
    if (finding->value == FOUND_FAULT)
        return;
    if (formula->plan && formula->plan->next) {
        find_conjuncts(accountant, finding, formula, formula->condition->place.call,
                       standing.refuses_if_true);
        return;
    }
    cleanup_explanation struct explanation explanation = {
        (finding->value == FOUND_TRUE) == standing.refuses_if_true, true};
    explain_expression(&accountant->inquiry, block, &explanation);
    adopt(accountant, finding, &explanation);
}

static bool is_compound(const struct node *node)
{
    return node->kind == NODE_AND || node->kind == NODE_OR || node->kind == NODE_IF ||
           node->kind == NODE_NOT;
}

static struct finding find(struct accountant *accountant, const struct node *node,
                           struct standing standing);

static void find_parts(struct accountant *accountant, struct finding *finding,
                       const struct node *node, struct standing standing)
{
    standing.call = node->place.call;
    standing.refuses_if_true ^= node->kind == NODE_NOT;
    finding->parts = arena_new(accountant->arena, struct finding, node->count);
    for (size_t i = 0; i < node->count; i++) {
        struct standing own = standing;
        if (node->kind == NODE_IF && i)
            own.moot |= finding->parts[0].value != (i == 1 ? FOUND_TRUE : FOUND_FALSE);
        struct finding *part = &finding->parts[finding->part_count++];
        *part = find(accountant, node->children[i], own);
        if (node->kind != NODE_IF)
            standing.moot |= part->value == (node->kind == NODE_OR ? FOUND_TRUE : FOUND_FALSE);
    }
}

static struct finding find(struct accountant *accountant, const struct node *node,
                           struct standing standing)
{
    struct result result = try(accountant, node);
    bool is_block = node->kind == NODE_TEMPORAL && node->place.call == standing.call;
    struct finding finding = {
        "", text_of(accountant->arena, is_block ? node->children[0] : node, standing.call),
        result.value == FOUND_FAULT && standing.moot ? NOT_EVALUATED : result.value, ""};
    if (finding.value == NOT_EVALUATED)
        return finding;
    if (result.fault && !is_compound(node))
        finding.reason = result.fault;
    if (node->kind == NODE_TEMPORAL)
        find_in_past(accountant, &finding, node, standing);
    else if (is_compound(node))
        find_parts(accountant, &finding, node, standing);
    else
        add_operands(accountant, &finding, node);
    return finding;
}

static bool is_unless(const struct node *clause)
{
    struct span text = clause->place.text;
    return clause->kind == NODE_NOT && !clause->place.call && span_skip(&text, "unless");
}

static struct finding find_in_rule(struct accountant *accountant, const struct rule *rule)
{
    const struct node *all = rule->condition;
    struct result result = try(accountant, all);
    struct finding finding = {"", "", result.value, result.fault ?: "",
                              .parts =
                                  arena_new(accountant->arena, struct finding, all->count + 1)};
    if (!rule->scope_count)
        finding.parts[finding.part_count++] =
            (struct finding){"scope", "principal, action, resource", FOUND_TRUE, ""};
    bool moot = false;
    for (size_t i = 0; i < all->count; i++) {
        const struct node *clause = all->children[i];
        bool unless = is_unless(clause);
        struct finding *part = &finding.parts[finding.part_count++];
        *part = find(accountant, unless ? clause->children[0] : clause,
                     (struct standing){NULL, rule->about.forbid != unless, moot});
        part->clause = i < rule->scope_count ? "scope" : unless ? "unless" : "when";
        moot |= part->value == (unless ? FOUND_TRUE : FOUND_FALSE);
    }
    return finding;
}

struct nearness {
    const struct rule *rule;
    size_t unmet;
    size_t met;
};

static void measure(struct accountant *accountant, const struct node *node, struct nearness *near)
{
    for (size_t i = 0; node->kind == NODE_AND && i < node->count; i++)
        measure(accountant, node->children[i], near);
    if (node->kind == NODE_AND)
        return;
    enum finding_value value = try(accountant, node).value;
    near->met += value == FOUND_TRUE;
    near->unmet += value == FOUND_FALSE || value == FOUND_FAULT;
}

static int order_by_nearness(const void *a, const void *b)
{
    const struct nearness *left = a, *right = b;
    if (left->unmet != right->unmet)
        return left->unmet < right->unmet ? -1 : 1;
    if (left->met != right->met)
        return left->met > right->met ? -1 : 1;
    return ORDER(left->rule, right->rule);
}

static void enter(struct accountant *accountant, struct account *account, const struct rule *rule,
                  enum rule_role role)
{
    account->rules[account->count++] =
        (struct rule_account){&rule->about, role, find_in_rule(accountant, rule)};
}

static void enter_nearest(struct accountant *accountant, struct account *account,
                          const struct action_index *action)
{
    struct nearness *permits = arena_new(accountant->arena, struct nearness, action->rules.count);
    size_t count = 0;
    VEC_EACH (rule, &action->rules) {
        struct nearness near = {*rule};
        if (!(*rule)->about.forbid)
            measure(accountant, (*rule)->condition, &near);
        if (near.unmet)
            permits[count++] = near;
    }
    qsort(permits, count, sizeof *permits, order_by_nearness);
    for (size_t i = 0; i < count && i < NEAREST_PERMITS; i++)
        enter(accountant, account, permits[i].rule, RULE_NEAREST);
}

const bool *monitor_remember_gates(struct monitor *monitor, int64_t age, struct arena *arena)
{
    bool *has_gate = arena_new(arena, bool, monitor->policy->formulas.count);
    VEC_EACH (plan, &monitor->policy->tables) {
        struct table_shape *shape = &monitor->tables[(*plan)->index].shape;
        if (shape->keep != 1 || (*plan)->is_auxiliary || shape->horizon >= age)
            continue;
        shape->horizon = age;
        has_gate[(*plan)->formula->index] = true;
    }
    return has_gate;
}

struct account monitor_account(struct monitor *monitor, const struct policy_event *request,
                               const struct policy_decision *decision, struct arena *arena)
{
    struct event event;
    if (!request_in_schema(request, &event, arena))
        return (struct account){0};
    const struct action_index *action = &monitor->policy->actions[event.action];
    struct accountant accountant = {inquiry_start(monitor, &event, arena), arena,
                                    policy_formulas_reached(monitor->policy, request, arena)};
    accountant.inquiry.evaluation.work = ACCOUNT_WORK;
    struct account account = {arena_new(arena, struct rule_account, action->rules.count)};
    for (size_t i = 0; i < decision->rule_count; i++)
        enter(&accountant, &account, CONTAINER_OF(decision->rules[i], const struct rule, about),
              RULE_DECIDED);
    if (!decision->allow && !decision->rule_count)
        enter_nearest(&accountant, &account, action);
    VEC_EACH (rule, &action->rules)
        if (decision->allow && (*rule)->about.forbid && !rule_is_waived(*rule, &event) &&
            try(&accountant, (*rule)->condition).looked_back)
            enter(&accountant, &account, *rule, RULE_PASSED);
    account.lacks_opener = accountant.lacks_opener;
    return account;
}
