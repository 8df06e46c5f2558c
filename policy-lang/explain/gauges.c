#include "policy-lang/explain/gauges.h"

#include <sys/param.h>

#include "policy-lang/compiled.h"

struct survey {
    struct arena *arena;
    VEC(struct gauge) found;
    const struct rule *rule;
    const struct node *block;
    /* For each variable that names an aggregate, the comparison that binds it. */
    const struct step *definitions[MAX_SLOTS];
};

static int64_t longest_window(const struct node *node)
{
    int64_t longest = node->kind == NODE_WINDOW ? node->value.number : 0;
    for (size_t i = 0; i < node->count; i++)
        longest = MAX(longest, longest_window(node->children[i]));
    return longest;
}

/* As the policy's author wrote it, and not as a macro expands. */
static const char *as_written(const struct node *node, struct arena *arena)
{
    while (node->place.call)
        node = node->place.call;
    return place_excerpt(arena, node->place);
}

static void consider(struct survey *survey, const struct step *comparison, int side)
{
    const struct formula *formula = survey->block->formula;
    const struct node *term = comparison->node->children[side];
    const struct node *other = comparison->node->children[!side];
    const struct step *step = comparison;
    if (step->aggregates[side].body && other->kind == NODE_VARIABLE && other->free & ~step->bound)
        survey->definitions[other->slot] = step;
    if (term->kind == NODE_VARIABLE && (step = survey->definitions[term->slot]))
        side = !step->aggregates[0].body;
    if (!step || !step->aggregates[side].body || other->kind != NODE_LITERAL ||
        other->value.type != VALUE_LONG)
        return;
    const struct node *aggregate = step->node->children[side];
    int64_t window = longest_window(aggregate);
    if (!window || aggregate->free & ~formula->request_slots)
        return;
    const struct node *shown = step == comparison ? step->node : survey->block->children[0];
    vec_push(&survey->found,
             (struct gauge){&survey->rule->about, as_written(shown, survey->arena),
                            aggregate->kind == NODE_SUM, aggregate->free != 0, window,
                            other->value.number, formula->index, step, side});
}

static void survey_steps(struct survey *survey, const struct step *step)
{
    for (; step; step = step->next) {
        if (step->kind == STEP_NOT || step->kind == STEP_EXISTS)
            survey_steps(survey, step->body);
        for (int side = 0; step->kind == STEP_COMPARE && side < 2; side++)
            consider(survey, step, side);
    }
}

static void survey_expression(struct survey *survey, const struct node *node)
{
    if (node->kind == NODE_TEMPORAL) {
        survey->block = node;
        memset(survey->definitions, 0, sizeof survey->definitions);
        survey_steps(survey, node->formula->plan);
        return;
    }
    for (size_t i = 0; i < node->count; i++)
        survey_expression(survey, node->children[i]);
}

struct gauges policy_gauges(const struct policy *policy, struct arena *arena)
{
    struct survey survey = {arena};
    VEC_EACH (rule, &policy->program.rules) {
        survey.rule = rule;
        survey_expression(&survey, rule->condition);
    }
    cleanup_free struct gauge *items = survey.found.items;
    size_t count = survey.found.count;
    return (struct gauges){arena_copy(arena, items, count, sizeof *items), count};
}

static slot_set key_slots(const struct gauge *gauge)
{
    return gauge->step->node->children[gauge->side]->free;
}

bool gauge_key_of(const struct policy *policy, const struct gauge *gauge,
                  const struct policy_event *request, struct gauge_key *key, struct arena *arena)
{
    struct event event;
    if (!request_in_schema(request, &event, arena))
        return false;
    struct evaluation evaluation = {policy->schema, &event, arena, WORK_LIMIT};
    const struct formula *formula = policy->formulas.items[gauge->formula].formula;
    cleanup_buffer struct buffer cells = {0}, text = {0};
    for (slot_set slots = key_slots(gauge); slots; slots &= slots - 1) {
        const struct slot *slot = &formula->slots[__builtin_ctzll(slots)];
        struct value value = evaluate_as(&evaluation, slot->source, slot->type->kind);
        if (evaluation.fault)
            return false;
        struct cell cell = cell_of(&value);
        buffer_add(&cells, &cell, sizeof cell);
        buffer_printf(&text, "%s%s = ", text.size ? ", " : "",
                      place_excerpt(arena, slot->source->place));
        value_describe(&text, &value);
    }
    *key = (struct gauge_key){{arena_span(arena, buffer_span(&cells)), cells.size},
                              arena_span(arena, buffer_span(&text))};
    return true;
}

bool gauge_read(struct monitor *monitor, const struct gauge *gauge, struct span cells, int64_t time,
                int64_t *value)
{
    const struct schema *schema = monitor->policy->schema;
    /* It is of no kind, so that no pattern matches it. */
    const struct event moment = {monitor->last.position + 1, time, .kind = schema->kind_count,
                                 .orderly = true};
    cleanup_arena struct arena arena = {0};
    struct evaluation evaluation = {schema, &moment, &arena, WORK_LIMIT};
    struct search search;
    search_start(&search, &evaluation, monitor->policy->formulas.items[gauge->formula].formula,
                 monitor->tables);
    for (slot_set slots = key_slots(gauge); slots; slots &= slots - 1) {
        memcpy(&search.cells[__builtin_ctzll(slots)], cells.data, sizeof(struct cell));
        cells = span_after(cells, sizeof(struct cell));
    }
    *value = search_operand(&search, gauge->step, gauge->side, search.now).number;
    return !evaluation.fault;
}
