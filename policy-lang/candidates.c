/* Indexes a policy, and finds the rules that a request may concern. */
#include "policy-lang/compiled.h"

enum {
    CACHED_POLICY_BYTES = 512 << 10,
    MOST_FETCHED = 8, /* rules or tables */
};

static void note_rules(struct policy *policy, struct action_index *action)
{
    action->rule_bits = arena_new(&policy->arena, uint8_t, policy->program.rules.count / 8 + 1);
    VEC_EACH (rule, &action->rules) {
        size_t number = *rule - policy->program.rules.items;
        action->rule_bits[number / 8] |= 1 << number % 8;
    }
}

static void note_listener(struct policy *policy, const struct table_plan *table)
{
    const struct schema *schema = policy->schema;
    bool any = !table->lead || table->lead->event.action == ANY_ACTION;
    size_t first = any ? 0 : table->lead->event.action;
    for (size_t action = first; action < schema->action_count && (any || action == first); action++)
        for (size_t kind = 0; kind < schema->kind_count; kind++)
            policy->actions[action].heard[kind] |= table_plan_listens(table, action, kind);
}

static struct footprints *new_footprints(struct policy *policy)
{
    struct arena *arena = &policy->arena;
    struct footprints *footprints = arena_new(arena, struct footprints, 1);
    *footprints =
        (struct footprints){arena, arena_new(arena, struct footprint, policy->program.rules.count),
                            arena_new(arena, struct footprint, policy->tables.count)};
    return footprints;
}

void policy_build_indexes(struct policy *policy)
{
    for (size_t i = 0; i < policy->schema->action_count; i++) {
        note_rules(policy, &policy->actions[i]);
        policy->actions[i].heard = arena_new(&policy->arena, bool, policy->schema->kind_count);
    }
    cleanup_arena struct arena scratch = {.may_be_huge = true};
    struct trigger_maker maker = {{&policy->arena, &scratch}, {.always = true}};
    cleanup_vec VEC(struct trigger *) triggers = {0};
    VEC_EACH (rule, &policy->program.rules)
        vec_push(&triggers, trigger_of_condition(&maker, rule->condition));
    policy->rule_index = index_new(&maker, triggers.items, triggers.count);

    triggers.count = maker.size = 0;
    VEC_EACH (table, &policy->tables) {
        note_listener(policy, *table);
        vec_push(&triggers, trigger_of_table(&maker, *table));
    }
    policy->table_index = index_new(&maker, triggers.items, triggers.count);
    probe_set_free(&maker.probes);
    if (policy->arena.size > CACHED_POLICY_BYTES)
        policy->footprints = new_footprints(policy);
}

struct lookup lookup_start(const struct monitor *monitor, struct evaluation *evaluation)
{
    return (struct lookup){
        evaluation, .troubled = monitor->troubled.items, .troubled_count = monitor->troubled.count,
        .all_troubled = evaluation->event->position <= monitor->last_restored.position};
}

static void fetch_rules(const struct policy *policy, const struct lookup *lookup)
{
    struct footprints *all = policy->footprints;
    for (size_t i = 0; all && i < lookup->found.count && i < MOST_FETCHED; i++) {
        size_t number = lookup->found.items[i];
        if (!all->of_rules[number].lines)
            all->of_rules[number] =
                footprint_of_condition(all->arena, policy->program.rules.items[number].condition);
        footprint_fetch(&all->of_rules[number]);
    }
}

void fetch_tables(const struct policy *policy, const struct lookup *lookup)
{
    struct footprints *all = policy->footprints;
    for (size_t i = 0; all && i < lookup->found.count && i < MOST_FETCHED; i++) {
        size_t number = lookup->found.items[i];
        if (!all->of_tables[number].lines)
            all->of_tables[number] = footprint_of_table(all->arena, policy->tables.items[number]);
        footprint_fetch(&all->of_tables[number]);
    }
}

struct rule_list find_rules(const struct policy *policy, struct lookup *lookup)
{
    struct evaluation *evaluation = lookup->evaluation;
    index_find(policy->rule_index, lookup);
    fetch_rules(policy, lookup);
    struct rule_list rules = {
        arena_new(evaluation->arena, const struct rule *, lookup->found.count)};
    VEC_EACH (number, &lookup->found)
        if (rule_applies(policy, *number, evaluation->event->action))
            rules.items[rules.count++] = &policy->program.rules.items[*number];
    return rules;
}
