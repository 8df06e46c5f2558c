#include "policy-lang/temporal/search.h"

#include <sys/param.h>

#include "common/order.h"

#define INCOMPLETE_WINDOW "an earlier event could not be taken into account: "

void search_start(struct search *search, struct evaluation *evaluation,
                  const struct formula *formula, struct table *tables)
{
    /* Clearing the cells too would cost more than most searches. */
    memset(search, 0, offsetof(struct search, cells));
    search->evaluation = evaluation;
    search->formula = formula;
    search->tables = tables;
    search->now = (struct moment){evaluation->event->position, evaluation->event->time};
}

void search_bind_request(struct search *search)
{
    for (size_t i = 0; i < search->formula->slot_count && !search->evaluation->fault; i++) {
        const struct slot *slot = &search->formula->slots[i];
        if (!slot->source)
            continue;
        struct value value = evaluate_as(search->evaluation, slot->source, slot->type->kind);
        if (search->evaluation->fault && search->formula->standard &&
            search->evaluation->work >= 0) {
            search->evaluation->fault = NULL;
            value = (struct value){0};
        }
        search->cells[i] = search_cell(search, &value);
    }
}

void search_check_store(struct search *search)
{
    const struct formula *formula = search->formula;
    const struct piece_store *store =
        formula->table_count ? search->tables[formula->first_table].pieces.store : NULL;
    if (store && store->lost)
        evaluation_fail(search->evaluation, "a part of its checkpoint could not be read");
}

struct cell *search_gather(const struct search *search, slot_set slots, struct cell *out)
{
    for (; slots; slots &= slots - 1)
        *out++ = search->cells[__builtin_ctzll(slots)];
    return out;
}

/* Not inlined, to keep its array out of the frames of a deep search. */
__attribute__((noinline)) bool search_first_seen(struct search *search, slot_set slots,
                                                 struct table *seen)
{
    struct cell key[MAX_SLOTS];
    seen->shape.key_count = search_gather(search, slots, key) - key;
    return table_add_new(seen, key) && evaluation_spend(search->evaluation, STEPS_PER_ROW);
}

__attribute__((noinline)) struct rows search_rows(struct search *search,
                                                  const struct table_plan *plan, struct moment at,
                                                  int64_t window, int64_t first_position)
{
    struct table *table = &search->tables[plan->index];
    struct moment from = {first_position, at.time - window};
    const struct table_gap *gap = table->gap;
    if (gap && gap->row.at.time >= from.time && gap->row.at.position >= from.position)
        evaluation_fail(search->evaluation, INCOMPLETE_WINDOW "%s", gap->why);
    struct cell key[MAX_SLOTS];
    search_gather(search, plan->keys, key);
    struct table *unknowns = plan->unknowns ? &search->tables[plan->unknowns->index] : NULL;
    if (unknowns && table_find(unknowns, key, from, search->now.position, search->now.time).count) {
        const struct node *pattern = plan->uncertain;
        evaluation_fail(search->evaluation, INCOMPLETE_WINDOW "its %.*s is %s",
                        SPAN_ARG(pattern->path.items[pattern->path.count - 1]),
                        pattern->attribute->may_be_unknown ? "unknown" : "not usable");
    }
    struct rows rows = table_find(table, key, from, at.position, search->now.time);
    if (rows.tried.count)
        evaluation_spend(search->evaluation, rows.tried.count);
    return rows;
}

static bool stop(struct search *search, const struct sequel *sequel)
{
    (void)search, (void)sequel;
    return true;
}

static const struct sequel first_solution = {stop};

/* Tries a step's body at each row, latest first. */
static bool solve_at_rows(struct search *search, const struct step *step, struct rows rows,
                          const struct sequel *sequel, struct moment *row_moment)
{
    const struct table_plan *table = step->table;
    const struct row *row = NULL;
    for (size_t i = rows.count, adjacent = 0; i-- > 0;) {
        if (!evaluation_spend(search->evaluation, 1))
            return true;
        row = adjacent-- ? row_before(&table->shape, row) : rows_seek(&rows, i, &adjacent);
        const struct cell *value = row_values(row);
        for (slot_set slots = table->values; slots; slots &= slots - 1)
            search->cells[__builtin_ctzll(slots)] = *value++;
        if (table->position)
            search->cells[__builtin_ctzll(table->position)] = cell_of_long(row->at.position);
        *row_moment = row->at;
        if (search_solve(search, step->body, row->at, sequel)) {
            search->found = row;
            return true;
        }
    }
    return false;
}

const struct row *search_latest(struct search *search, const struct step *scan, struct moment at,
                                int64_t first_position)
{
    struct rows rows = search_rows(search, scan->table, at, scan->window, first_position);
    bool found = solve_at_rows(search, scan, rows, &first_solution, &at);
    return found && !search->evaluation->fault ? search->found : NULL;
}

struct witness search_breaker(struct search *search, const struct step *breakers, struct moment at,
                              int64_t after_position)
{
    struct witness latest = {0};
    for (const struct step *breaker = breakers; breaker; breaker = breaker->next) {
        const struct row *row = search_latest(search, breaker, at, after_position + 1);
        if (row) {
            latest = search->blocker = (struct witness){breaker->table, row};
            after_position = row->at.position;
        }
    }
    return latest;
}

/* The rows that a step may use: for a `since`, those that no shared breaker comes after. */
static struct rows rows_of(struct search *search, const struct step *step, struct moment at)
{
    if (step->kind == STEP_HERE)
        return search_rows(search, step->table, at, 0, at.position);
    if (step->kind == STEP_PREVIOUS)
        at.position--;
    struct rows rows = search_rows(search, step->table, at, step->window, 0);
    if (!rows.count)
        return rows;
    if (step->kind == STEP_PREVIOUS)
        return search_rows(search, step->table, at, step->window,
                           rows_at(rows, rows.count - 1)->at.position);
    const struct row *breaker =
        search_breaker(search, step->breakers, at, rows_at(rows, 0)->at.position).row;
    return breaker ? search_rows(search, step->table, at, step->window, breaker->at.position)
                   : rows;
}

static bool continue_if_unbroken(struct search *search, const struct sequel *sequel)
{
    const struct moment *anchor = sequel->data;
    return !search_breaker(search, sequel->step->own_breakers, sequel->at, anchor->position).row &&
           search_solve(search, NULL, sequel->at, sequel->outer);
}

static bool scan(struct search *search, const struct step *step, struct moment at,
                 const struct sequel *sequel)
{
    struct moment anchor;
    struct sequel unbroken = {continue_if_unbroken, step, at, sequel, &anchor};
    return solve_at_rows(search, step, rows_of(search, step, at),
                         step->own_breakers ? &unbroken : sequel, &anchor);
}

struct tally {
    const struct node *aggregate;
    slot_set slots;
    struct table seen;
    __int128 total;
};

static bool add_to_tally(struct search *search, const struct sequel *sequel)
{
    struct tally *tally = sequel->data;
    const struct node *aggregate = tally->aggregate;
    if (search_first_seen(search, tally->slots, &tally->seen))
        tally->total +=
            aggregate->kind == NODE_SUM ? search->cells[aggregate->children[0]->slot].number : 1;
    return false;
}

static struct totals ranged_totals(struct search *search, const struct step *steps,
                                   struct moment at)
{
    struct totals totals = {0};
    for (; steps && evaluation_spend(search->evaluation, 1); steps = steps->next) {
        if (!steps->test)
            totals = rows_of(search, steps, at).totals;
        if (steps->test ? !search_step_holds(search, steps, at) : !totals.count)
            return (struct totals){0};
    }
    return totals;
}

static __int128 aggregate(struct search *search, const struct step *step, int side,
                          struct moment at)
{
    const struct node *node = step->node->children[side];
    const struct step *body = step->aggregates[side].body;
    const struct step *refused =
        search->evaluation->event->orderly ? step->aggregates[side].refused : NULL;
    if (refused || step->aggregates[side].ranged) {
        struct totals totals = refused ? totals_minus(rows_of(search, body, at).totals,
                                                      rows_of(search, refused, at).totals)
                                       : ranged_totals(search, body, at);
        return node->kind == NODE_SUM ? (__int128)totals.sum : (__int128)totals.count;
    }
    struct tally tally = {node, aggregate_slots(node)};
    search_solve(search, body, at, &(struct sequel){add_to_tally, .data = &tally});
    table_clear(&tally.seen);
    return tally.total;
}

static struct cell cell_of_term(struct search *search, const struct node *term)
{
    if (term->kind == NODE_VARIABLE)
        return search->cells[term->slot];
    if (term->kind == NODE_LITERAL)
        return search_cell(search, &term->value);
    cleanup_free struct cell *items = reallocate(NULL, term->count, sizeof *items);
    for (size_t i = 0; i < term->count; i++)
        items[i] = cell_of_term(search, term->children[i]);
    evaluation_spend(search->evaluation, STEPS_PER_ROW * term->count);
    for (size_t i = 0; i < term->count; i++)
        if (items[i].type == VALUE_ABSENT)
            return items[i];
    return cell_of_set(items, term->count);
}

struct cell search_operand(struct search *search, const struct step *step, int side,
                           struct moment at)
{
    if (!step->aggregates[side].body)
        return cell_of_term(search, step->node->children[side]);
    __int128 total = aggregate(search, step, side, at);
    return cell_of_long((int64_t)MAX(INT64_MIN, MIN(total, INT64_MAX)));
}

/* Binds the variable to `cell`, or if it is bound, compares them. */
static bool unify(struct search *search, const struct step *step, const struct node *variable,
                  struct cell cell)
{
    if (!(step->bound & variable->free))
        search->cells[variable->slot] = cell;
    return cell.type != VALUE_ABSENT && cells_equal(&search->cells[variable->slot], &cell, 1);
}

static bool compare(struct search *search, const struct step *step, struct moment at)
{
    for (int side = 0; side < 2; side++) {
        const struct node *term = step->node->children[side];
        if (term->kind == NODE_VARIABLE && term->free & ~step->bound)
            return unify(search, step, term, search_operand(search, step, !side, at));
    }
    struct cell left = search_operand(search, step, 0, at);
    struct cell right = search_operand(search, step, 1, at);
    enum comparison comparison = step->node->comparison;
    if (!comparison_orders(comparison))
        return left.type != VALUE_ABSENT && right.type != VALUE_ABSENT &&
               cells_equal(&left, &right, 1) == (comparison == EQUAL);
    return left.type == VALUE_LONG && right.type == VALUE_LONG &&
           comparison_holds(comparison, ORDER(left.number, right.number));
}

static bool solve_step(struct search *search, const struct step *step, struct moment at,
                       const struct sequel *sequel)
{
    switch (step->kind) {
    case STEP_MATCH:
        return search_match(search, step->node, step->bound, sequel);
    case STEP_POSITION:
        return unify(search, step, step->node->children[0], cell_of_long(at.position)) &&
               sequel->run(search, sequel);
    case STEP_COMPARE:
        return compare(search, step, at) && sequel->run(search, sequel);
    case STEP_NOT:
        return !search_all_hold(search, step->body, at) && sequel->run(search, sequel);
    case STEP_EXISTS:
        return search_solve(search, step->body, at, sequel);
    default:
        return scan(search, step, at, sequel);
    }
}

static bool solve_rest(struct search *search, const struct sequel *sequel)
{
    return search_solve(search, sequel->step, sequel->at, sequel->outer);
}

bool search_solve(struct search *search, const struct step *steps, struct moment at,
                  const struct sequel *sequel)
{
    for (; evaluation_spend(search->evaluation, 1); steps = steps->next) {
        if (!steps)
            return sequel->run(search, sequel);
        if (!steps->test)
            return solve_step(search, steps, at,
                              &(struct sequel){solve_rest, steps->next, at, sequel});
        if (!search_step_holds(search, steps, at))
            return false;
    }
    return true;
}

bool search_all_hold(struct search *search, const struct step *steps, struct moment at)
{
    return search_solve(search, steps, at, &first_solution);
}

bool search_step_holds(struct search *search, const struct step *step, struct moment at)
{
    return solve_step(search, step, at, &first_solution);
}
