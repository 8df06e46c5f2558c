/* Says in plain words why a temporal condition has the value that led to a refusal. */
#include <inttypes.h>

#include "policy-lang/compiled.h"

enum {
    ENOUGH_BYTES = 600 /* no further clause is begun after this many */
};

struct explainer {
    struct search search;
    const struct policy *policy;
    struct buffer *out;
    int64_t *cause;
    /* For each variable that names an aggregate, the comparison that binds it. */
    const struct step *definitions[MAX_SLOTS];
};

static void explain_steps(struct explainer *explainer, const struct step *steps, bool holds);

static void begin_clause(struct explainer *explainer, const char *text)
{
    buffer_printf(explainer->out, "%s%s", explainer->out->size ? "; " : "", text);
}

static void blame(struct explainer *explainer, int64_t request)
{
    if (!*explainer->cause && request != explainer->search.evaluation->event->request)
        *explainer->cause = request;
}

/* Variables, and values that would mean nothing to the reader, are left out. */
static bool is_shown(const struct explainer *explainer, const struct node *pattern)
{
    return !pattern->free || (pattern->free & explainer->search.formula->request_slots &&
                              !pattern->attribute->opaque);
}

static void describe_pattern(struct explainer *explainer, const struct node *pattern)
{
    struct buffer *out = explainer->out;
    struct spans path = pattern->path;
    for (size_t first = path.count > 1, i = first; i < path.count; i++)
        buffer_printf(out, "%s%.*s", i > first ? "." : "", SPAN_ARG(path.items[i]));
    cleanup_buffer struct buffer glob = {0};
    struct value value;
    if (pattern->match == MATCH_LIKE) {
        for (size_t i = 0; i < pattern->glob.count; i++)
            buffer_printf(&glob, "%s%.*s", i ? "*" : "", SPAN_ARG(pattern->glob.items[i]));
        value = value_string(buffer_span(&glob));
    } else {
        const struct node *term = pattern->children[0];
        value = evaluate(explainer->search.evaluation,
                         term->free ? explainer->search.formula->slots[term->slot].source : term);
    }
    static const char *const links[] = {
        [MATCH_EQUAL] = " ", [MATCH_CONTAINS] = " containing ", [MATCH_LIKE] = " like "};
    buffer_add_string(out, links[pattern->match]);
    value_describe(out, &value);
}

/* As in: shell:exec response with command "make test", cwd "." and status 0 */
static void describe_predicate(struct explainer *explainer, const struct node *predicate)
{
    struct span action =
        predicate->event.action == ANY_ACTION ? SPAN("action") : predicate->value.entity.id;
    buffer_printf(explainer->out, "%.*s %.*s", SPAN_ARG(action), SPAN_ARG(predicate->name));
    size_t total = 0, done = 0;
    for (size_t i = 0; i < predicate->count; i++)
        total += is_shown(explainer, predicate->children[i]);
    for (size_t i = 0; i < predicate->count; i++) {
        if (!is_shown(explainer, predicate->children[i]))
            continue;
        done++;
        buffer_add_string(explainer->out, done == 1 ? " with " : done == total ? " and " : ", ");
        describe_pattern(explainer, predicate->children[i]);
    }
}

static void describe_events(struct explainer *explainer, const struct table_plan *table)
{
    if (table->lead)
        describe_predicate(explainer, table->lead);
    else
        buffer_add_string(explainer->out, "event of the kind that the rule looks for");
}

/* Whether the events must meet more than the description says. */
static bool asks_more(const struct step *scan)
{
    if (!scan->table->lead)
        return false;
    for (const struct step *step = scan->table->producer->next; step; step = step->next)
        if (step->kind != STEP_POSITION)
            return true;
    return scan->body != NULL;
}

static void describe_scan(struct explainer *explainer, const struct step *scan, bool qualify)
{
    describe_events(explainer, scan->table);
    buffer_printf(explainer->out, " in the last %s%s",
                  window_describe(explainer->search.evaluation->arena, scan->window),
                  qualify && asks_more(scan) ? " meeting the rule's other conditions" : "");
}

static bool follows_one_request(const struct node *predicate)
{
    for (size_t i = 0; i < predicate->count; i++)
        if (predicate->children[i]->free &&
            span_is(predicate->children[i]->path.items[0], "requestId"))
            return true;
    return false;
}

static void explain_miss(struct explainer *explainer, const struct step *scan,
                         const struct row *miss)
{
    const struct formula *formula = explainer->search.formula;
    uint64_t breaker = row_values(miss)->number;
    begin_clause(explainer, "the last ");
    describe_events(explainer, scan->table);
    if (breaker >= formula->table_count) {
        buffer_add_string(explainer->out, " does not meet the rule's other conditions");
        return;
    }
    buffer_printf(explainer->out, " does not count; %s: ",
                  follows_one_request(scan->table->lead) ? "while it ran" : "before it");
    describe_events(explainer, explainer->policy->tables.items[formula->first_table + breaker]);
    blame(explainer, miss->request);
}

static bool share_a_constant(const struct node *left, const struct node *right)
{
    for (size_t i = 0; left && right && i < left->count; i++) {
        for (size_t j = 0; j < right->count; j++) {
            const struct node *a = left->children[i], *b = right->children[j];
            if (a->attribute == b->attribute && a->count && b->count &&
                a->children[0]->kind == NODE_LITERAL && b->children[0]->kind == NODE_LITERAL &&
                value_compare(&a->children[0]->value, &b->children[0]->value) == 0)
                return true;
        }
    }
    return false;
}

/* The latest breaker that resembles the missing anchor, as a failing run does a passing one. */
static struct witness find_failed_attempt(struct search *search, const struct step *scan)
{
    struct witness latest = {0};
    for (const struct step *breaker = scan->breakers; breaker; breaker = breaker->next) {
        const struct row *row = share_a_constant(scan->table->lead, breaker->table->lead)
                                    ? search_latest(search, breaker, search->now, 0)
                                    : NULL;
        if (row && (!latest.row || row->at.position > latest.row->at.position))
            latest = (struct witness){breaker->table, row};
    }
    return latest;
}

static void explain_failed_scan(struct explainer *explainer, const struct step *scan)
{
    struct search *search = &explainer->search;
    const struct row *anchor = search_latest(search, scan, search->now, 0);
    struct rows misses = {0};
    if (scan->table->misses)
        misses = search_rows(search, scan->table->misses, search->now, scan->window,
                             anchor ? anchor->at.position : 0);
    if (misses.count) {
        explain_miss(explainer, scan, rows_at(misses, misses.count - 1));
        return;
    }
    struct witness breaker = {0};
    if (anchor)
        breaker = search_breaker(search, scan->breakers, search->now, anchor->at.position);
    if (anchor && !breaker.row)
        breaker = search_breaker(search, scan->own_breakers, search->now, anchor->at.position);
    begin_clause(explainer, breaker.row ? "there was " : "no ");
    /* With a table of misses that is empty, the description alone is known to be unmet. */
    describe_scan(explainer, scan, !breaker.row && !scan->table->misses);
    if (!anchor)
        breaker = find_failed_attempt(search, scan);
    if (breaker.row) {
        buffer_add_string(explainer->out, anchor ? ", but since then: " : ", only: ");
        describe_events(explainer, breaker.table);
        blame(explainer, breaker.row->request);
    }
}

static void explain_scan(struct explainer *explainer, const struct step *scan)
{
    struct search *search = &explainer->search;
    if (search_step_holds(search, scan, search->now) && !search->evaluation->fault)
        blame(explainer, search->found->request);
    begin_clause(explainer, "there was ");
    describe_scan(explainer, scan, true);
    const struct step *breaker = scan->breakers ?: scan->own_breakers;
    if (breaker && breaker->table->lead) {
        buffer_add_string(explainer->out, ", and since then no ");
        describe_events(explainer, breaker->table);
    }
}

static enum comparison mirrored(enum comparison comparison)
{
    return (comparison & EQUAL) | (comparison & LESS ? GREATER : 0) |
           (comparison & GREATER ? LESS : 0);
}

/* Names the field whose different values a count ranges over, if there is one. */
static void describe_distinct(struct explainer *explainer, const struct node *aggregate,
                              const struct node *lead)
{
    for (size_t i = 0; aggregate->kind == NODE_COUNT && lead && i < lead->count; i++) {
        const struct node *pattern = lead->children[i];
        if (pattern->free && pattern->free == aggregate_slots(aggregate)) {
            buffer_printf(explainer->out, "each distinct %.*s of ",
                          SPAN_ARG(pattern->path.items[pattern->path.count - 1]));
            return;
        }
    }
}

/* `total` is the side of a comparison that is the aggregate. */
static void explain_limit(struct explainer *explainer, const struct step *step, int side,
                          const struct step *total, bool holds)
{
    static const char *const phrases[][2] = {
        [LESS] = {"less than ", ""},         [EQUAL] = {"exactly ", ""},
        [LESS_OR_EQUAL] = {"", " or less"},  [GREATER] = {"more than ", ""},
        [NOT_EQUAL] = {"anything but ", ""}, [GREATER_OR_EQUAL] = {"", " or more"},
    };
    struct search *search = &explainer->search;
    int total_side = total == step ? side : !total->aggregates[0].body;
    enum comparison comparison = side ? mirrored(step->node->comparison) : step->node->comparison;
    begin_clause(explainer, "");
    buffer_printf(explainer->out, "the %s is %" PRId64 ", and the rule %s %s%" PRId64 "%s",
                  total->node->children[total_side]->kind == NODE_SUM ? "sum" : "count",
                  search_operand(search, step, side, search->now).number,
                  holds ? "forbids" : "needs", phrases[comparison][0],
                  search_operand(search, step, !side, search->now).number, phrases[comparison][1]);
    const struct step *body = total->aggregates[total_side].body;
    while (body->kind == STEP_NOT && body->next)
        body = body->next;
    if (body->kind == STEP_SCAN && !body->next) {
        buffer_add_string(explainer->out, " (over ");
        describe_distinct(explainer, total->node->children[total_side], body->table->lead);
        describe_scan(explainer, body, true);
        buffer_add_char(explainer->out, ')');
    }
}

/* Returns false if it has no aggregate to speak of. */
static bool explain_comparison(struct explainer *explainer, const struct step *step, bool holds)
{
    for (int side = 0; side < 2; side++) {
        const struct node *term = step->node->children[side];
        const struct step *total = step->aggregates[side].body ? step
                                   : term->kind == NODE_VARIABLE
                                       ? explainer->definitions[term->slot]
                                       : NULL;
        if (total) {
            explain_limit(explainer, step, side, total, holds);
            return true;
        }
    }
    return false;
}

static void quote(struct explainer *explainer, const struct node *node, bool holds)
{
    begin_clause(explainer, "");
    buffer_printf(explainer->out, "`%s` %s",
                  place_excerpt(explainer->search.evaluation->arena, node->place),
                  holds ? "holds" : "does not hold");
}

static void explain_step(struct explainer *explainer, const struct step *step, bool holds)
{
    /* Where a macro joins several variables, its name says more than one failed choice of them. */
    if (!holds && step->kind == STEP_EXISTS && step->body->kind == STEP_EXISTS &&
        step->node->place.call) {
        quote(explainer, step->node->place.call, holds);
    } else if (step->kind == STEP_NOT || step->kind == STEP_EXISTS) {
        explain_steps(explainer, step->body, holds == (step->kind == STEP_EXISTS));
    } else if (step->kind == STEP_SCAN) {
        (holds ? explain_scan : explain_failed_scan)(explainer, step);
    } else if (step->kind == STEP_MATCH) {
        begin_clause(explainer, holds ? "this is " : "this is not ");
        describe_predicate(explainer, step->node);
    } else if (step->kind == STEP_PREVIOUS && step->body->kind == STEP_HERE && !step->body->next) {
        begin_clause(explainer, holds ? "the previous event is " : "the previous event is not ");
        describe_predicate(explainer, step->body->node);
        buffer_printf(explainer->out, " in the last %s",
                      window_describe(explainer->search.evaluation->arena, step->window));
    } else if (step->kind != STEP_COMPARE || !explain_comparison(explainer, step, holds)) {
        quote(explainer, step->node, holds);
    }
}

/* Returns whether the step only gives a variable its value. */
static bool note_definition(struct explainer *explainer, const struct step *step)
{
    slot_set defined = step->node->free & ~step->bound;
    if (step->kind == STEP_COMPARE && defined &&
        (step->aggregates[0].body || step->aggregates[1].body))
        explainer->definitions[__builtin_ctzll(defined)] = step;
    return defined && (step->kind == STEP_COMPARE || step->kind == STEP_POSITION);
}

/* A conjunction that holds is explained by all its parts, and one that doesn't by the first part
 * that fails for the first solutions of those before it. */
static void explain_steps(struct explainer *explainer, const struct step *steps, bool holds)
{
    struct search *search = &explainer->search;
    for (const struct step *step = steps; step; step = step->next) {
        bool step_holds = search_step_holds(search, step, search->now);
        if (search->evaluation->fault || explainer->out->size > ENOUGH_BYTES)
            return;
        if (!note_definition(explainer, step) && step_holds == holds)
            explain_step(explainer, step, holds);
        if (!step_holds)
            return;
    }
}

static void explain_expression(struct inquiry *inquiry, const struct node *node, struct buffer *out,
                               int64_t *cause)
{
    struct evaluation *evaluation = &inquiry->evaluation;
    if (node->kind == NODE_NOT) {
        explain_expression(inquiry, node->children[0], out, cause);
    } else if (node->kind == NODE_IF) {
        bool test = evaluate_condition(evaluation, node->children[0]);
        explain_expression(inquiry, node->children[0], out, cause);
        explain_expression(inquiry, node->children[test ? 1 : 2], out, cause);
    } else if (node->kind == NODE_AND || node->kind == NODE_OR) {
        /* One operand settles it, or else they all have a part. */
        for (size_t i = 0; i < node->count; i++) {
            if (evaluate_condition(evaluation, node->children[i]) == (node->kind == NODE_OR)) {
                explain_expression(inquiry, node->children[i], out, cause);
                return;
            }
        }
        for (size_t i = 0; i < node->count; i++)
            explain_expression(inquiry, node->children[i], out, cause);
    } else if (node->kind == NODE_TEMPORAL) {
        bool holds = evaluate_condition(evaluation, node);
        cleanup_free struct explainer *explainer = allocate(sizeof *explainer);
        *explainer = (struct explainer){.policy = inquiry->monitor->policy, out, cause};
        search_start(&explainer->search, evaluation, node->formula, inquiry->monitor->tables);
        search_bind_request(&explainer->search);
        explain_steps(explainer, node->formula->plan, holds);
    }
}

void explain_rule(struct inquiry *inquiry, const struct rule *rule, struct buffer *reason,
                  int64_t *cause)
{
    explain_expression(inquiry, rule->condition, reason, cause);
    /* What was said after the work ran out may be untrue. */
    if (take_pointer(&inquiry->evaluation.fault)) {
        buffer_free(reason);
        *cause = 0;
    }
}
