#include "policy-lang/explain/reliance.h"

#include <sys/param.h>

#include "policy-lang/compiled.h"

static void find_owners(const struct node *node, const struct rule *rule,
                        const struct policy_rule **owners)
{
    if (node->kind == NODE_TEMPORAL) {
        owners[node->formula->index] = owners[node->formula->index] ?: &rule->about;
        return;
    }
    for (size_t i = 0; i < node->count; i++)
        find_owners(node->children[i], rule, owners);
}

/* A member of an open record is left out: one of the wrong type is no mismatch, but a fault. */
static bool asks_for_string(const struct node *pattern)
{
    return pattern->path.count == 2 && span_is(pattern->path.items[0], "input") &&
           pattern->match == MATCH_EQUAL && pattern->count &&
           pattern->children[0]->kind == NODE_LITERAL &&
           pattern->children[0]->value.type == VALUE_STRING;
}

static void narrow(struct lookback *lookback, const struct node *lead, struct arena *arena)
{
    if (lead->event.action != ANY_ACTION)
        lookback->action = arena_span(arena, lead->value.entity.id);
    lookback->kind = lead->event.kind == ANY_KIND ? EVERY_KIND : (int)lead->event.kind;
    lookback->reads_output = false;
    struct field *fields = arena_new(arena, struct field, lead->count);
    size_t count = 0;
    for (size_t i = 0; i < lead->count; i++) {
        const struct node *pattern = lead->children[i];
        lookback->reads_output |= span_is(pattern->path.items[0], "output");
        if (!asks_for_string(pattern) ||
            value_field(lookback->input, pattern->path.items[1]).type != VALUE_ABSENT)
            continue;
        fields[count++] = (struct field){pattern->path.items[1], pattern->children[0]->value};
        lookback->input = value_record(fields, count);
    }
}

/* The variables that hold the action's id wherever the node holds. */
static slot_set ids_in(const struct node *node)
{
    slot_set ids = 0;
    for (size_t i = 0; node->kind == NODE_PREDICATE && i < node->count; i++) {
        const struct node *pattern = node->children[i];
        if (pattern->match == MATCH_EQUAL && span_is(pattern->path.items[0], "requestId") &&
            pattern->count && pattern->children[0]->kind == NODE_VARIABLE)
            ids |= pattern->free;
    }
    return ids;
}

/* `own` has the id of the action whose event the node is evaluated at. A window that looks for an
 * event of that same action ends at its request, however long it is. */
static int64_t near_horizon_of(const struct node *node, slot_set own)
{
    bool looks_back = is_past_operator(node);
    slot_set inner = node->kind == NODE_AND ? own : 0;
    for (size_t i = 0; node->kind == NODE_AND && i < node->count; i++)
        inner |= ids_in(node->children[i]);
    int64_t longest = 0;
    bool nests = false;
    for (size_t i = 0; i < node->count; i++) {
        int64_t part = near_horizon_of(node->children[i], inner);
        longest = MAX(longest, part);
        nests |= looks_back && formula_horizon_of(node->children[i]);
    }
    if (!looks_back)
        return longest;
    if (node->kind != NODE_PREVIOUS && !nests && own & ids_in(node->children[1]))
        return 0;
    return longest + node_window(node);
}

struct lookbacks policy_lookbacks(const struct policy *policy, struct arena *arena)
{
    const struct policy_rule **owners =
        arena_new(arena, const struct policy_rule *, policy->formulas.count);
    VEC_EACH (rule, &policy->program.rules)
        find_owners(rule->condition, rule, owners);
    struct lookbacks all = {arena_new(arena, struct lookback, policy->tables.count)};
    VEC_EACH (item, &policy->tables) {
        const struct table_plan *table = *item;
        if (table->is_auxiliary)
            continue;
        const struct formula *formula = table->formula;
        struct lookback *lookback = &all.items[all.count++];
        *lookback = (struct lookback){formula->index,     owners[formula->index], formula->horizon,
                                      .kind = EVERY_KIND, value_record(NULL, 0),  true};
        lookback->near_horizon = near_horizon_of(formula->condition, 0);
        if (table->lead)
            narrow(lookback, table->lead, arena);
    }
    return all;
}

bool lookback_covers(const struct lookback *lookback, struct span action, enum event_kind kind)
{
    return (lookback->kind == EVERY_KIND || lookback->kind == (int)kind) &&
           (!lookback->action || span_is(action, lookback->action));
}

bool lookback_matches(const struct lookback *lookback, const struct policy_event *event)
{
    if (!lookback_covers(lookback, span_of(event->action), event->kind))
        return false;
    for (size_t i = 0; i < lookback->input.record.count; i++) {
        const struct field *wanted = &lookback->input.record.fields[i];
        struct value found = value_field(event->input, wanted->name);
        if (found.type != VALUE_STRING || !span_equal(found.string, wanted->value.string))
            return false;
    }
    return true;
}

enum truth {
    NO,
    YES,
    FAULT,
    OPEN,
};

/* Evaluates with what is doubtful left open. */
struct weigher {
    struct inquiry inquiry;
    const struct doubts *doubts; /* with no `formulas`, all of them are */
    const struct policy_rule *rule;
    VEC(struct reliance) met;
};

static bool meets_formulas(struct weigher *weigher, const struct node *node)
{
    if (node->kind == NODE_TEMPORAL) {
        size_t formula = node->formula->index;
        bool doubtful = !weigher->doubts->formulas || weigher->doubts->formulas[formula];
        if (doubtful)
            vec_push(&weigher->met, (struct reliance){weigher->rule, .formula = formula});
        return doubtful;
    }
    bool met = false;
    for (size_t i = 0; i < node->count; i++)
        met |= meets_formulas(weigher, node->children[i]);
    return met;
}

static enum truth weigh_test(struct weigher *weigher, const struct node *node)
{
    struct evaluation *evaluation = &weigher->inquiry.evaluation;
    bool open = meets_formulas(weigher, node);
    for (const char *const *field = weigher->doubts->fields; field && *field; field++) {
        if (expression_reads_input(node, evaluation->event->action, *field)) {
            vec_push(&weigher->met, (struct reliance){weigher->rule, *field});
            open = true;
        }
    }
    if (open)
        return OPEN;
    bool holds = evaluate_condition(evaluation, node);
    if (!take_pointer(&evaluation->fault))
        return holds ? YES : NO;
    return evaluation->work < 0 ? OPEN : FAULT;
}

static enum truth weigh(struct weigher *weigher, const struct node *node);

/* An operand that fails for an unknown value does not stop the rest, so none is taken to. */
static enum truth weigh_operands(struct weigher *weigher, const struct node *node)
{
    enum truth settling = node->kind == NODE_OR ? YES : NO;
    bool open = false, failed = false;
    for (size_t i = 0; i < node->count; i++) {
        enum truth truth = weigh(weigher, node->children[i]);
        if (truth == settling)
            return failed ? weigh_test(weigher, node) : settling;
        open |= truth == OPEN;
        failed |= truth == FAULT;
    }
    if (open || failed)
        return open ? OPEN : FAULT;
    return settling == YES ? NO : YES;
}

static enum truth weigh(struct weigher *weigher, const struct node *node)
{
    if (node->kind == NODE_AND || node->kind == NODE_OR)
        return weigh_operands(weigher, node);
    if (node->kind != NODE_NOT && node->kind != NODE_IF)
        return weigh_test(weigher, node);
    enum truth first = weigh(weigher, node->children[0]);
    if (first == OPEN && node->kind == NODE_IF)
        weigh_test(weigher, node);
    if (first == OPEN || first == FAULT)
        return first;
    if (node->kind == NODE_NOT)
        return first == YES ? NO : YES;
    return weigh(weigher, node->children[first == YES ? 1 : 2]);
}

const bool *policy_formulas_reached(const struct policy *policy, const struct policy_event *request,
                                    struct arena *arena)
{
    bool *reached = arena_new(arena, bool, policy->formulas.count);
    struct event event;
    if (!request_in_schema(request, &event, arena))
        return reached;
    struct weigher weigher = {{{policy->schema, &event, arena, WORK_LIMIT}}, &(struct doubts){0}};
    VEC_EACH (rule, &policy->actions[event.action].rules)
        if ((*rule)->patience)
            weigh(&weigher, (*rule)->condition);
    VEC_EACH (met, &weigher.met)
        reached[met->formula] = true;
    free(weigher.met.items);
    return reached;
}

struct reliances monitor_reliances(struct monitor *monitor, const struct policy_event *request,
                                   const struct doubts *doubts, struct arena *arena)
{
    struct event event;
    if (!request_in_schema(request, &event, arena))
        return (struct reliances){0};
    struct weigher weigher = {inquiry_start(monitor, &event, arena), doubts};
    bool forbidden = false, permitted = doubts->needs_no_permit, may_be_permitted = permitted;
    VEC_EACH (item, &monitor->policy->actions[event.action].rules) {
        size_t before = weigher.met.count;
        weigher.rule = &(*item)->about;
        enum truth truth = weigh(&weigher, (*item)->condition);
        if (truth != OPEN)
            weigher.met.count = before;
        forbidden |= weigher.rule->forbid && (truth == YES || truth == FAULT);
        permitted |= !weigher.rule->forbid && truth == YES;
        may_be_permitted |= !weigher.rule->forbid && (truth == YES || truth == OPEN);
    }
    struct reliances found = {arena_new(arena, struct reliance, weigher.met.count)};
    VEC_EACH (met, &weigher.met)
        if (!forbidden && may_be_permitted && (met->rule->forbid || !permitted))
            found.items[found.count++] = *met;
    free(weigher.met.items);
    return found;
}
