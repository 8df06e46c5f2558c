/* Keeps a policy's tables up with events, and saves and restores them. */
#include "policy-lang/compiled.h"

struct monitor *monitor_new(const struct policy *policy)
{
    struct monitor *monitor = allocate(sizeof *monitor);
    monitor->policy = policy;
    monitor->tables = allocate(policy->tables.count * sizeof *monitor->tables);
    monitor->restored = allocate(policy->formulas.count * sizeof *monitor->restored);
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
    free(monitor);
}

bool monitor_listens(const struct monitor *monitor, size_t action, size_t kind)
{
    return monitor->policy->actions[action].listeners[kind].count > 0;
}

/* Adding to a table expires its old rows. This is for the tables that nothing is added to. */
static void sweep(struct monitor *monitor, int64_t now)
{
    for (size_t i = 0; i < monitor->policy->tables.count; i++)
        table_expire(&monitor->tables[i], now);
    monitor->next_sweep = now + MICROSECONDS;
}

void monitor_observe_event(struct monitor *monitor, const struct event *event)
{
    const struct policy *policy = monitor->policy;
    monitor->last = (struct moment){event->position, event->time};
    if (event->time >= monitor->next_sweep)
        sweep(monitor, event->time);
    struct arena faults = {0};
    VEC_EACH (plan, &policy->actions[event->action].listeners[event->kind]) {
        if (event->position <= monitor->restored[(*plan)->formula->index].position)
            continue;
        struct evaluation evaluation = {policy->schema, event, &faults, WORK_LIMIT};
        record_event(&evaluation, *plan, monitor->tables);
    }
    arena_free(&faults);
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

void monitor_save(const struct monitor *monitor, size_t formula, struct buffer *out)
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

bool monitor_restore(struct monitor *monitor, size_t formula, struct span state, struct error *err)
{
    const struct formula *restored = formula_at(monitor, formula);
    forget(monitor, restored);
    struct reader reader = {state};
    if (!span_equal(reader_bytes(&reader), monitor_formula_key(monitor, formula)))
        return fail(err, "cannot restore a checkpoint: it is not of this temporal condition");

    const int64_t far = INT64_MAX / 2; /* leaves room for the arithmetic of windows */
    struct moment last;
    last.position = reader_int(&reader);
    last.time = reader_int(&reader);
    reader.failed |=
        last.position < 0 || last.position > far || last.time < -far || last.time > far;
    for (size_t i = 0; i < restored->table_count && !reader.failed; i++)
        table_restore(&monitor->tables[restored->first_table + i], &reader, last);
    if (!reader_finished(&reader)) {
        forget(monitor, restored);
        return fail(err, "cannot restore a checkpoint: it is damaged");
    }
    monitor->restored[formula] = last;
    return true;
}
