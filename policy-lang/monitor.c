/* Keeps a policy's tables up with events, and saves and restores them. */
#include <sys/param.h>

#include "policy-lang/compiled.h"

enum {
    SWEPT_PER_EVENT = 4, /* tables */
    SWEPT_PER_SECOND = 100,
    /* The tables that record an event share WORK_LIMIT steps. So that a costly one can't starve the
     * rest, each also has an equal part of this many to itself. */
    RESERVED_WORK = WORK_LIMIT / 4,
};

struct monitor *monitor_new(const struct policy *policy)
{
    struct monitor *monitor = allocate(sizeof *monitor);
    monitor->policy = policy;
    monitor->tables = allocate(policy->tables.count * sizeof *monitor->tables);
    monitor->restored = allocate(policy->formulas.count * sizeof *monitor->restored);
    monitor->troubles = allocate(policy->formulas.count * sizeof *monitor->troubles);
    VEC_EACH (plan, &policy->tables)
        monitor->tables[(*plan)->index].shape = (*plan)->shape;
    return monitor;
}

void monitor_free(struct monitor *monitor)
{
    if (!monitor)
        return;
    for (size_t i = 0; i < monitor->policy->tables.count; i++)
        table_clear(&monitor->tables[i]);
    free(monitor->tables);
    free(monitor->restored);
    free(monitor->troubled.items);
    free(monitor->troubles);
    free(monitor);
}

bool monitor_listens(const struct monitor *monitor, size_t action, size_t kind)
{
    return monitor->policy->actions[action].heard[kind];
}

static void note_trouble(struct monitor *monitor, const struct formula *formula, int64_t time)
{
    struct trouble *trouble = &monitor->troubles[formula->index];
    int64_t until = time + formula->horizon;
    if (!trouble->listed)
        vec_push(&monitor->troubled, formula->index);
    *trouble = (struct trouble){true, trouble->listed ? MAX(trouble->until, until) : until};
}

static void forget_troubles(struct monitor *monitor, int64_t now)
{
    for (size_t i = monitor->troubled.count; i-- > 0;) {
        struct trouble *trouble = &monitor->troubles[monitor->troubled.items[i]];
        trouble->listed = trouble->until >= now;
        if (!trouble->listed)
            vec_remove(&monitor->troubled, &monitor->troubled.items[i]);
    }
}

/* Adding to a table expires its old rows. This is for the tables that nothing is added to. A sweep
 * starts at most once a second, and each event does a little of it. */
static void sweep(struct monitor *monitor, int64_t now)
{
    if (!monitor->unswept && now >= monitor->next_sweep) {
        monitor->unswept = monitor->policy->tables.count;
        monitor->next_sweep =
            now + MAX(1, (int64_t)monitor->unswept / SWEPT_PER_SECOND) * MICROSECONDS_PER_SECOND;
        forget_troubles(monitor, now);
    }
    for (int i = 0; i < SWEPT_PER_EVENT && monitor->unswept; i++)
        table_expire(&monitor->tables[--monitor->unswept], now);
}

/* Returns the steps taken. */
static int64_t record_in(struct monitor *monitor, const struct table_plan *plan,
                         struct evaluation *evaluation, int64_t work)
{
    const struct event *event = evaluation->event;
    if (!table_plan_listens(plan, event->action, event->kind) ||
        event->position <= monitor->restored[plan->formula->index].position)
        return 0;
    evaluation->work = work;
    evaluation->fault = NULL;
    record_event(evaluation, plan, monitor->tables);
    if (evaluation->fault)
        note_trouble(monitor, plan->formula, event->time);
    return work - MAX(evaluation->work, 0);
}

int64_t monitor_observe_event(struct monitor *monitor, const struct event *event)
{
    const struct policy *policy = monitor->policy;
    monitor->last = (struct moment){event->position, event->time};
    sweep(monitor, event->time);
    if (!monitor_listens(monitor, event->action, event->kind))
        return 0;

    cleanup_arena struct arena arena = {0};
    struct evaluation evaluation = {policy->schema, event, &arena};
    struct lookup lookup = {&evaluation};
    index_find(policy->table_index, &lookup);
    fetch_tables(policy, &lookup);
    size_t count = lookup.found.count;
    int64_t steps = lookup.steps, shared = WORK_LIMIT;
    int64_t own = RESERVED_WORK / (int64_t)MAX(count, 1);
    /* So that one large request can't spoil a window. It pays for reading, not for more rows. */
    int64_t for_size = count ? work_for_size(&event->fields) : 0;
    for (size_t i = 0; i < count; i++) {
        const struct table_plan *plan = policy->tables.items[lookup.found.items[i]];
        int64_t lent = plan->fans_out ? 0 : for_size;
        int64_t taken = record_in(monitor, plan, &evaluation, MIN(own + shared, WORK_LIMIT) + lent);
        int64_t excess = MAX(taken - own, 0);
        for_size -= MIN(excess, lent);
        shared -= MAX(excess - lent, 0);
        steps += taken;
    }
    return steps;
}

size_t monitor_formula_count(const struct monitor *monitor)
{
    return monitor->policy->formulas.count;
}

struct span monitor_formula_key(const struct monitor *monitor, size_t formula)
{
    return monitor->policy->formulas.items[formula].key;
}

static const struct formula *formula_at(const struct monitor *monitor, size_t formula)
{
    return monitor->policy->formulas.items[formula].formula;
}

int64_t monitor_formula_horizon(const struct monitor *monitor, size_t formula)
{
    return formula_at(monitor, formula)->horizon;
}

void monitor_miss(struct monitor *monitor, size_t formula, const struct policy_event *latest,
                  const char *why)
{
    const struct formula *missing = formula_at(monitor, formula);
    const struct row row = {.at = {latest->position, latest->time}, .request = latest->request};
    for (size_t i = 0; i < missing->table_count; i++)
        table_set_gap(&monitor->tables[missing->first_table + i], &row, why);
    note_trouble(monitor, missing, latest->time);
}

void monitor_use_store(struct monitor *monitor, size_t formula, struct piece_store *store)
{
    const struct formula *user = formula_at(monitor, formula);
    for (size_t i = 0; i < user->table_count; i++)
        table_use_store(&monitor->tables[user->first_table + i], store);
}

void monitor_shed(struct monitor *monitor, size_t formula)
{
    const struct formula *user = formula_at(monitor, formula);
    for (size_t i = 0; i < user->table_count; i++)
        table_shed(&monitor->tables[user->first_table + i]);
}

void monitor_save(struct monitor *monitor, size_t formula, struct buffer *out)
{
    struct moment last = monitor->restored[formula];
    if (monitor->last.position > last.position)
        last = monitor->last;
    buffer_put_bytes(out, monitor_formula_key(monitor, formula));
    buffer_put_int(out, last.position);
    buffer_put_int(out, last.time);
    const struct formula *saved = formula_at(monitor, formula);
    for (size_t i = 0; i < saved->table_count; i++)
        table_save(&monitor->tables[saved->first_table + i], last.time, out);
}

static void forget(struct monitor *monitor, const struct formula *formula)
{
    for (size_t i = 0; i < formula->table_count; i++)
        table_clear(&monitor->tables[formula->first_table + i]);
    monitor->restored[formula->index] = (struct moment){0};
}

static void note_restored(struct monitor *monitor, const struct formula *formula,
                          struct moment last)
{
    monitor->last_restored.position = MAX(monitor->last_restored.position, last.position);
    monitor->last_restored.time = MAX(monitor->last_restored.time, last.time);
    for (size_t i = formula->first_table; i < formula->first_table + formula->table_count; i++) {
        const struct table_plan *unknowns = monitor->policy->tables.items[i]->unknowns;
        if (monitor->tables[i].gap)
            note_trouble(monitor, formula, monitor->tables[i].gap->row.at.time);
        if (unknowns && !link_is_empty(&monitor->tables[unknowns->index].root))
            note_trouble(monitor, formula, last.time);
    }
}

bool monitor_restore(struct monitor *monitor, size_t formula, struct span state, struct error *err)
{
    const struct formula *restored = formula_at(monitor, formula);
    forget(monitor, restored);
    struct reader reader = {state};
    if (!span_equal(reader_bytes(&reader), monitor_formula_key(monitor, formula)))
        return fail(err, "cannot restore a checkpoint: it is not of this temporal condition");

    struct moment last;
    last.position = reader_int(&reader);
    last.time = reader_int(&reader);
    reader.failed |= !moment_in_range(last);
    for (size_t i = 0; i < restored->table_count && !reader.failed; i++)
        table_restore(&monitor->tables[restored->first_table + i], &reader);
    if (!reader_finished(&reader)) {
        forget(monitor, restored);
        return fail(err, "cannot restore a checkpoint: it is damaged");
    }
    monitor->restored[formula] = last;
    note_restored(monitor, restored, last);
    return true;
}
