#include "policy-lang/explain/explain.h"

#include <inttypes.h>

#include "policy-lang/explain/phrases.h"

enum {
    ENOUGH_BYTES = 600 /* no further clause is begun after this many */
};

struct explainer {
    struct search search;
    struct phraser phraser;
    const struct policy *policy;
    struct explanation *result;
    struct buffer *out;
    /* For each variable that names an aggregate, the comparison that binds it. */
    const struct step *definitions[MAX_SLOTS];
};

static void explain_steps(struct explainer *explainer, const struct step *steps, bool holds);

static void begin_clause(struct explainer *explainer, const char *text)
{
    buffer_printf(explainer->out, "%s%s", explainer->out->size ? "; " : "", text);
}

static void cite(struct explainer *explainer, int64_t request, int64_t position)
{
    if (explainer->result->gathers)
        vec_push(&explainer->result->evidence, (struct evidence){request, position});
}

/* Follows the phrase about that action. The broker names only this one, since a refusal must not
 * become a way to read the history. */
static void blame(struct explainer *explainer, int64_t request)
{
    struct explanation *result = explainer->result;
    if (result->cause || request == explainer->search.evaluation->event->request)
        return;
    result->cause = request;
    result->cause_start = explainer->phraser.subject.start;
    result->cause_end = explainer->phraser.subject.end;
}

static void tell(struct explainer *explainer, struct witness event, enum phrasing phrasing)
{
    phrase_happened(&explainer->phraser, event.table->lead, &event.row->at, phrasing);
    cite(explainer, event.row->request, event.row->at.position);
}

static const char *window_of(const struct explainer *explainer, const struct step *step)
{
    return window_describe(explainer->search.evaluation->arena, step->window);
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

static void add_window(struct explainer *explainer, const struct step *scan, bool qualify)
{
    buffer_printf(explainer->out, " in the last %s%s", window_of(explainer, scan),
                  qualify && asks_more(scan) ? " in a way that meets the rule's other conditions"
                                             : "");
}

static void explain_miss(struct explainer *explainer, const struct step *scan,
                         const struct row *miss)
{
    const struct formula *formula = explainer->search.formula;
    uint64_t breaker = row_values(miss)->number;
    begin_clause(explainer, "");
    phrase_happened(&explainer->phraser, scan->table->lead, &miss->at, AS_IT_IS);
    cite(explainer, 0, miss->at.position);
    if (breaker >= formula->table_count) {
        buffer_add_string(explainer->out, ", but does not meet the rule's other conditions");
        return;
    }
    buffer_add_string(explainer->out, ", but ");
    phrase_happened(&explainer->phraser,
                    explainer->policy->tables.items[formula->first_table + breaker]->lead, NULL,
                    AS_A_WHOLE);
    buffer_add_string(explainer->out, follows_one_request(scan->table->lead)
                                          ? " while it was running"
                                          : " before that");
    cite(explainer, miss->request, 0);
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

/* What would have met the scan but for its window, if the monitor has kept that for an account. */
static const struct row *find_lapsed(struct explainer *explainer, const struct step *scan)
{
    struct search *search = &explainer->search;
    if (!explainer->result->gathers || search->evaluation->fault)
        return NULL;
    struct step wider = *scan;
    wider.window = search->tables[scan->table->index].shape.horizon;
    const struct row *row = search_latest(search, &wider, search->now, 0);
    search->evaluation->fault = NULL; /* trouble outside the window is none of the rule's */
    explainer->result->lacks_opener |= !row;
    return row;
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
    begin_clause(explainer, "");
    if (breaker.row) {
        tell(explainer, (struct witness){scan->table, anchor}, AS_IT_IS);
        buffer_add_string(explainer->out, ", but ");
        tell(explainer, breaker, AS_A_WHOLE);
        blame(explainer, breaker.row->request);
        return;
    }
    const struct row *lapsed = anchor ? NULL : find_lapsed(explainer, scan);
    if (lapsed) {
        tell(explainer, (struct witness){scan->table, lapsed}, AS_IT_IS);
        buffer_printf(explainer->out, ", but that was more than %s ago",
                      window_of(explainer, scan));
    } else {
        phrase_missing(&explainer->phraser, scan->table->lead);
        /* With a table of misses that is empty, the description alone is known to be unmet. */
        add_window(explainer, scan, !scan->table->misses);
    }
    if (!anchor && (breaker = find_failed_attempt(search, scan)).row) {
        buffer_add_string(explainer->out, ", and ");
        tell(explainer, breaker, AS_IT_IS);
        blame(explainer, breaker.row->request);
    }
}

static void explain_scan(struct explainer *explainer, const struct step *scan)
{
    struct search *search = &explainer->search;
    if (!search_step_holds(search, scan, search->now) || search->evaluation->fault)
        return;
    begin_clause(explainer, "");
    tell(explainer, (struct witness){scan->table, search->found}, AS_IT_IS);
    blame(explainer, search->found->request);
    buffer_printf(explainer->out, ", within the last %s", window_of(explainer, scan));
    const struct step *breaker = scan->breakers ?: scan->own_breakers;
    if (!breaker)
        return;
    if (breaker->next || (scan->breakers && scan->own_breakers) || !breaker->table->lead) {
        buffer_add_string(explainer->out, ", and nothing since has cancelled that");
        return;
    }
    buffer_add_string(explainer->out, ", and since then ");
    phrase_missing(&explainer->phraser, breaker->table->lead);
}

static void explain_previous(struct explainer *explainer, const struct step *step, bool holds)
{
    struct search *search = &explainer->search;
    struct moment before = {search->now.position - 1, search->now.time};
    struct rows rows = search_rows(search, step->table, before, step->window, 0);
    if (rows.count)
        cite(explainer, 0, rows_at(rows, rows.count - 1)->at.position);
    begin_clause(explainer, "");
    if (holds)
        phrase_happened(&explainer->phraser, step->body->node, NULL, AS_IT_IS);
    else
        phrase_missing(&explainer->phraser, step->body->node);
    buffer_printf(explainer->out, " just before this, within %s", window_of(explainer, step));
}

static enum comparison mirrored(enum comparison comparison)
{
    return (comparison & EQUAL) | (comparison & LESS ? GREATER : 0) |
           (comparison & GREATER ? LESS : 0);
}

/* The latest of the past events that a scan finds, and that the steps after it let through. */
static void cite_all(struct explainer *explainer, const struct step *scan)
{
    struct search *search = &explainer->search;
    const struct row *breaker = search_breaker(search, scan->breakers, search->now, 0).row;
    int64_t first = breaker ? breaker->at.position : 0;
    struct moment at = search->now;
    const struct row *row;
    for (int count = 0; (row = search_latest(search, scan, at, first));) {
        at.position = row->at.position - 1;
        if (scan->next && (row->at.position == search->now.position ||
                           !search_all_hold(search, scan->next, search->now)))
            continue;
        if (count++ == MOST_EVIDENCE) {
            explainer->result->more_evidence = true;
            return;
        }
        cite(explainer, row->request, row->at.position);
    }
}

static void describe_total(struct explainer *explainer, const struct node *aggregate,
                           const struct step *body, int64_t total)
{
    struct search *search = &explainer->search;
    /* A test that comes first, and concerns no variable, can only make the total 0. */
    while (body->kind == STEP_NOT && body->next && search_step_holds(search, body, search->now))
        body = body->next;
    bool scans = body->kind == STEP_SCAN && !body->own_breakers;
    if (scans && !body->next &&
        phrase_total(&explainer->phraser, aggregate, body->table->lead, total)) {
        add_window(explainer, body, true);
        if (body->breakers)
            buffer_add_string(explainer->out, ", since the total was last reset");
    } else {
        buffer_printf(explainer->out, "the %s is %" PRId64,
                      aggregate->kind == NODE_SUM ? "sum" : "count", total);
    }
    if (body->kind == STEP_NOT && body->body->kind == STEP_MATCH && !body->body->next) {
        buffer_add_string(explainer->out, " because this is ");
        phrase_action(&explainer->phraser, body->body->node);
    }
    if (scans && explainer->result->gathers)
        cite_all(explainer, body);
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
    int64_t limit = search_operand(search, step, !side, search->now).number;
    describe_total(explainer, total->node->children[total_side], total->aggregates[total_side].body,
                   search_operand(search, step, side, search->now).number);
    buffer_printf(explainer->out, ", and the rule %s %s%" PRId64 "%s",
                  holds == explainer->result->refusing ? "forbids" : "needs",
                  phrases[comparison][0], limit, phrases[comparison][1]);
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
        phrase_action(&explainer->phraser, step->node);
    } else if (step->kind == STEP_PREVIOUS && step->body->kind == STEP_HERE && !step->body->next) {
        explain_previous(explainer, step, holds);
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

/* An exception that starts with a pattern for the request is such a test too. */
static bool tests_request(const struct step *step)
{
    return step->kind == STEP_MATCH || (step->kind == STEP_NOT && step->body->kind == STEP_MATCH);
}

/* The agent knows what it asked for, so beside a limit, that is left out of a refusal. */
static bool goes_without_saying(const struct explainer *explainer, const struct step *step)
{
    if (explainer->result->gathers || !tests_request(step))
        return false;
    while (step && tests_request(step))
        step = step->next;
    return step && step->kind == STEP_COMPARE;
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
        if (!note_definition(explainer, step) && step_holds == holds &&
            !(holds && goes_without_saying(explainer, step)))
            explain_step(explainer, step, holds);
        if (!step_holds)
            return;
    }
}

static struct explainer *explainer_new(struct inquiry *inquiry, const struct formula *formula,
                                       struct explanation *result)
{
    struct explainer *explainer = allocate(sizeof *explainer);
    explainer->phraser = (struct phraser){&explainer->search, &result->text};
    explainer->policy = inquiry->monitor->policy;
    explainer->result = result;
    explainer->out = &result->text;
    search_start(&explainer->search, &inquiry->evaluation, formula, inquiry->monitor->tables);
    search_bind_request(&explainer->search);
    return explainer;
}

bool explain_conjunct(struct inquiry *inquiry, const struct formula *formula,
                      const struct step *step, struct explanation *explanation)
{
    cleanup_free struct explainer *explainer = explainer_new(inquiry, formula, explanation);
    bool holds = search_step_holds(&explainer->search, step, explainer->search.now);
    explanation->refusing = explanation->refusing == holds;
    if (!inquiry->evaluation.fault)
        explain_step(explainer, step, holds);
    return holds;
}

void explain_expression(struct inquiry *inquiry, const struct node *node,
                        struct explanation *explanation)
{
    struct evaluation *evaluation = &inquiry->evaluation;
    if (node->kind == NODE_NOT) {
        explain_expression(inquiry, node->children[0], explanation);
    } else if (node->kind == NODE_IF) {
        bool test = evaluate_condition(evaluation, node->children[0]);
        explain_expression(inquiry, node->children[0], explanation);
        explain_expression(inquiry, node->children[test ? 1 : 2], explanation);
    } else if (node->kind == NODE_AND || node->kind == NODE_OR) {
        /* One operand settles it, or else they all have a part. */
        for (size_t i = 0; i < node->count; i++) {
            if (evaluate_condition(evaluation, node->children[i]) == (node->kind == NODE_OR)) {
                explain_expression(inquiry, node->children[i], explanation);
                return;
            }
        }
        for (size_t i = 0; i < node->count; i++)
            explain_expression(inquiry, node->children[i], explanation);
    } else if (node->kind == NODE_TEMPORAL) {
        bool holds = evaluate_condition(evaluation, node);
        if (inquiry->unobserved)
            inquiry_begin_trial(inquiry, node->formula);
        cleanup_free struct explainer *explainer =
            explainer_new(inquiry, node->formula, explanation);
        explain_steps(explainer, node->formula->plan, holds);
        if (inquiry->unobserved)
            inquiry_end_trial(inquiry, node->formula);
    }
}

void explanation_free(struct explanation *explanation)
{
    buffer_free(&explanation->text);
    free(explanation->evidence.items);
}

void explain_rule(struct inquiry *inquiry, const struct rule *rule,
                  struct policy_decision *decision)
{
    cleanup_explanation struct explanation found = {.refusing = true};
    explain_expression(inquiry, rule->condition, &found);
    /* What was said after the work ran out may be untrue. */
    if (take_pointer(&inquiry->evaluation.fault) || !found.text.size)
        return;
    struct arena *arena = inquiry->evaluation.arena;
    const char *opening = rule->about.forbid
                              ? ""
                              : arena_printf(arena, "rule %s does not permit it: ", rule->about.id);
    decision->reason = arena_printf(arena, "%s%s", opening, found.text.data);
    decision->cause = found.cause;
    decision->cause_words = (struct span){decision->reason + strlen(opening) + found.cause_start,
                                          found.cause_end - found.cause_start};
}
