#include "policy-lang/index/index.h"

#include "common/order.h"

enum {
    MAX_DEPTH = 24,
    /* Sets multiply the paths. Past this much work, in triggers and keys, the deepest are cut short
     * and list all that lies below them. */
    SPARE_WORK = 250000,
    WORK_PER_PART = 3,
};

struct edge {
    uint64_t key;
    const struct index *to;
};

struct branch {
    const struct probe *probe;
    const struct edge *edges; /* by key */
    size_t edge_count;
    const uint32_t
        *slices; /* where each of `edge_count` equal ranges of keys begins, and the end */
};

/* A node, and with it all that is below. */
struct index {
    const uint32_t *items;
    size_t item_count;
    const struct branch *branches;
    size_t branch_count;
    size_t total; /* of the root: the number of items */
};

/* An item that has got as far as a node, and what is left of its trigger. */
struct arrival {
    const struct probe *probe; /* which gave `key` on the way there */
    uint64_t key;
    size_t item;
    struct trigger *rest;
};

typedef VEC(struct arrival) entry_vec;

struct unbuilt {
    struct index *node;
    const struct arrival *entries; /* by item */
    size_t count;
    int depth;
};

struct builder {
    struct arena *arena;
    struct arena *scratch;
    int64_t work;
    size_t visit;
    VEC(struct unbuilt) queue;
    VEC(struct trigger *) stack;
    entry_vec next; /* what leaves the node that is being built */
};

static size_t slice_of(const struct branch *branch, uint64_t key)
{
    return (key >> 32) * branch->edge_count >> 32;
}

static void add_ways_on(struct builder *builder, const struct arrival *entry)
{
    vec_push(&builder->stack, entry->rest);
    while (builder->stack.count) {
        struct trigger *trigger = builder->stack.items[--builder->stack.count];
        if (!trigger || trigger->visit == builder->visit)
            continue;
        trigger->visit = builder->visit;
        builder->work -= 1 + (int64_t)trigger->key_count;
        for (size_t i = 0; i < trigger->key_count; i++)
            vec_push(&builder->next, (struct arrival){trigger->probe, trigger->keys[i], entry->item,
                                                      trigger->then});
        for (size_t i = 0; i < COUNT_OF(trigger->either); i++)
            vec_push(&builder->stack, trigger->either[i]);
    }
}

static bool has_one_item(const struct arrival *entries, size_t count)
{
    return entries[0].item == entries[count - 1].item;
}

/* Lists in the node the items that go no further, and the others' ways on in `next`. */
static void settle_items(struct builder *builder, const struct unbuilt *unbuilt)
{
    const struct arrival *entries = unbuilt->entries;
    bool last =
        has_one_item(entries, unbuilt->count) || unbuilt->depth == MAX_DEPTH || builder->work < 0;
    uint32_t *items = NULL;
    for (size_t first = 0, end = 0; first < unbuilt->count; first = end) {
        bool fired = last;
        for (; end < unbuilt->count && entries[end].item == entries[first].item; end++)
            fired |= entries[end].rest->always;
        if (fired) {
            items = items ?: arena_new(builder->arena, uint32_t, unbuilt->count - first);
            items[unbuilt->node->item_count++] = entries[first].item;
        }
        builder->visit++;
        for (size_t i = first; !fired && i < end; i++)
            add_ways_on(builder, &entries[i]);
    }
    unbuilt->node->items = items;
}

static int order_entries(const void *a, const void *b)
{
    const struct arrival *left = a, *right = b;
    if (left->probe != right->probe)
        return left->probe->number < right->probe->number ? -1 : 1;
    if (left->key != right->key)
        return left->key < right->key ? -1 : 1;
    return ORDER(left->item, right->item);
}

static bool has_entries(const struct unbuilt *unbuilt, const struct arrival *entries, size_t count)
{
    for (size_t i = 0; unbuilt->count == count && i < count; i++)
        if (unbuilt->entries[i].item != entries[i].item ||
            unbuilt->entries[i].rest != entries[i].rest)
            return false;
    return unbuilt->count == count;
}

/* The members of a set that many rules have all lead to one node, `*shared`. */
static const struct index *add_node(struct builder *builder, const struct arrival *entries,
                                    size_t count, int depth, struct unbuilt *shared)
{
    if (has_entries(shared, entries, count))
        return shared->node;
    struct unbuilt unbuilt = {arena_new(builder->arena, struct index, 1), entries, count, depth};
    if (has_one_item(entries, count)) {
        settle_items(builder, &unbuilt);
        return unbuilt.node;
    }
    unbuilt.entries = arena_copy(builder->scratch, entries, count, sizeof *entries);
    vec_push(&builder->queue, unbuilt);
    if (count >= shared->count)
        *shared = unbuilt;
    return unbuilt.node;
}

/* The entries all have one probe. */
static struct branch make_branch(struct builder *builder, const struct arrival *entries,
                                 size_t count, int depth)
{
    struct branch branch = {entries->probe};
    for (size_t i = 0; i < count; i++)
        branch.edge_count += i == 0 || entries[i].key != entries[i - 1].key;
    struct edge *edge = arena_new(builder->arena, struct edge, branch.edge_count);
    uint32_t *slices = arena_new(builder->arena, uint32_t, branch.edge_count + 1);
    branch.edges = edge;
    branch.slices = slices;
    struct unbuilt shared = {0};
    for (size_t first = 0, end = 0; first < count; first = end) {
        uint64_t key = entries[first].key;
        while (end < count && entries[end].key == key)
            end++;
        *edge++ =
            (struct edge){key, add_node(builder, entries + first, end - first, depth, &shared)};
        slices[slice_of(&branch, key) + 1]++;
    }
    for (size_t i = 0; i < branch.edge_count; i++)
        slices[i + 1] += slices[i];
    return branch;
}

static void build_node(struct builder *builder, struct unbuilt unbuilt)
{
    builder->next.count = 0;
    settle_items(builder, &unbuilt);
    const struct arrival *next = builder->next.items;
    size_t count = builder->next.count;
    if (!count)
        return;
    qsort(builder->next.items, count, sizeof *next, order_entries);
    for (size_t i = 0; i < count; i++)
        unbuilt.node->branch_count += i == 0 || next[i].probe != next[i - 1].probe;
    struct branch *branch = arena_new(builder->arena, struct branch, unbuilt.node->branch_count);
    unbuilt.node->branches = branch;
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && next[end].probe == next[first].probe)
            end++;
        *branch++ = make_branch(builder, next + first, end - first, unbuilt.depth + 1);
    }
}

const struct index *index_new(struct trigger_maker *maker, struct trigger *const *triggers,
                              size_t count)
{
    struct builder builder = {maker->probes.arena, maker->probes.scratch,
                              SPARE_WORK + WORK_PER_PART * (int64_t)maker->size};
    struct arrival *entries = arena_new(builder.scratch, struct arrival, count);
    struct unbuilt root = {arena_new(builder.arena, struct index, 1), entries};
    root.node->total = count;
    for (size_t i = 0; i < count; i++)
        if (triggers[i])
            entries[root.count++] = (struct arrival){.item = i, triggers[i]};
    if (root.count)
        vec_push(&builder.queue, root);
    for (size_t i = 0; i < builder.queue.count; i++)
        build_node(&builder, builder.queue.items[i]);
    free(builder.queue.items);
    free(builder.stack.items);
    free(builder.next.items);
    return root.node;
}

static void add_number(struct numbers *numbers, struct arena *arena, uint32_t number)
{
    if (!numbers->capacity) {
        numbers->items = numbers->few;
        numbers->capacity = COUNT_OF(numbers->few);
    } else if (numbers->count == numbers->capacity) {
        numbers->capacity *= 4;
        numbers->items = memcpy(arena_new(arena, uint32_t, numbers->capacity), numbers->items,
                                numbers->count * sizeof number);
    }
    numbers->items[numbers->count++] = number;
}

static int order_numbers(const void *a, const void *b)
{
    uint32_t left = *(const uint32_t *)a, right = *(const uint32_t *)b;
    return ORDER(left, right);
}

/* Sorts them and drops repeats. They are nearly always few, or nearly in order. */
static void tidy_numbers(struct numbers *numbers, struct evaluation *evaluation)
{
    uint32_t *items = numbers->items;
    size_t moves = 0, kept = 0, most_moves = 8 * numbers->count;
    for (size_t i = 1; i < numbers->count && moves <= most_moves; i++) {
        uint32_t item = items[i];
        size_t at = i;
        for (; at && items[at - 1] > item; at--, moves++)
            items[at] = items[at - 1];
        items[at] = item;
    }
    if (moves > most_moves && evaluation_spend(evaluation, most_moves))
        qsort(items, numbers->count, sizeof *items, order_numbers);
    for (size_t i = 0; i < numbers->count; i++)
        if (!kept || items[kept - 1] != items[i])
            items[kept++] = items[i];
    numbers->count = kept;
}

/* The edges of one branch that a probe's keys lead along. */
struct crossing {
    struct key_sink sink; /* first, so that its `take` can find the rest */
    const struct branch *branch;
    struct evaluation *evaluation;
    struct numbers edges;
};

static void take_key(struct key_sink *sink, uint64_t key)
{
    struct crossing *crossing = (struct crossing *)sink;
    const struct branch *branch = crossing->branch;
    const uint32_t *slice = &branch->slices[slice_of(branch, key)];
    evaluation_spend(crossing->evaluation, 1 + (slice[1] - slice[0]) / 8);
    for (uint32_t i = slice[0]; i < slice[1]; i++)
        if (branch->edges[i].key == key)
            add_number(&crossing->edges, crossing->evaluation->arena, i);
}

/* Returns false if every edge must be followed. */
static bool choose_edges(struct lookup *lookup, struct crossing *crossing)
{
    const struct probe *probe = crossing->branch->probe;
    if (lookup->suppose) {
        const struct value *value = lookup->suppose(lookup, probe);
        return value && probe_read_value(probe, lookup->evaluation, value, &crossing->sink);
    }
    if (probe->source != PROBE_TROUBLE)
        return !(lookup->is_open && lookup->is_open(lookup->evaluation, probe)) &&
               probe_read(probe, lookup->evaluation, &crossing->sink);
    lookup->met_history = true;
    for (size_t i = 0; i < lookup->troubled_count; i++)
        take_key(&crossing->sink, key_of_number(lookup->troubled[i]));
    return !lookup->all_troubled;
}

static void visit(const struct index *node, struct lookup *lookup)
{
    struct evaluation *evaluation = lookup->evaluation;
    if (!evaluation_spend(evaluation, 1 + node->item_count))
        return;
    for (size_t i = 0; i < node->item_count; i++)
        add_number(&lookup->found, evaluation->arena, node->items[i]);
    for (size_t i = 0; i < node->branch_count && evaluation_spend(evaluation, 1); i++) {
        const struct branch *branch = &node->branches[i];
        struct crossing crossing; /* clearing all of it would cost as much as the probe */
        crossing.sink.take = take_key;
        crossing.branch = branch;
        crossing.evaluation = evaluation;
        crossing.edges.count = crossing.edges.capacity = 0;
        bool chosen = choose_edges(lookup, &crossing);
        if (chosen && crossing.edges.count > 1)
            tidy_numbers(&crossing.edges, evaluation);
        const struct index *last = NULL;
        for (size_t j = 0; j < (chosen ? crossing.edges.count : branch->edge_count) &&
                           evaluation_spend(evaluation, 1);
             j++) {
            const struct index *next = branch->edges[chosen ? crossing.edges.items[j] : j].to;
            if (next != last)
                visit(last = next, lookup);
        }
    }
}

void index_find(const struct index *index, struct lookup *lookup)
{
    struct evaluation *evaluation = lookup->evaluation;
    int64_t work = evaluation->work;
    evaluation->work = LOOKUP_LIMIT;
    visit(index, lookup);
    tidy_numbers(&lookup->found, evaluation);
    lookup->steps = LOOKUP_LIMIT - (evaluation->work < 0 ? 0 : evaluation->work);
    if (evaluation->work < 0) {
        lookup->met_history = true;
        lookup->found.count = 0;
        for (size_t i = 0; i < index->total; i++)
            add_number(&lookup->found, evaluation->arena, i);
    }
    evaluation->work = work;
    evaluation->fault = NULL;
}
