#include "policy-lang/temporal/pins.h"

struct node *pin_pattern(struct compiler *compiler, const struct schema_pin *pin,
                         struct place place)
{
    static const enum node_kind roots[] = {[PIN_PRINCIPAL] = NODE_PRINCIPAL,
                                           [PIN_RESOURCE] = NODE_RESOURCE,
                                           [PIN_CONTEXT] = NODE_CONTEXT};
    struct node *term = node_new(compiler, roots[pin->root], place, NULL, 0);
    for (size_t i = 0; i < pin->reference.count; i++) {
        term = NODE_OF(compiler, NODE_ATTRIBUTE, place, term);
        term->name = pin->reference.items[i];
    }
    struct node *pattern = NODE_OF(compiler, NODE_PATTERN, place, term);
    pattern->path = pin->field;
    return pattern;
}

static bool kind_has_pin(const struct schema_kind *kind, const struct schema_pin *pin)
{
    for (size_t i = 0; i < kind->pin_count; i++)
        if (kind->pins[i].root == pin->root && paths_equal(kind->pins[i].field, pin->field) &&
            paths_equal(kind->pins[i].reference, pin->reference))
            return true;
    return false;
}

static bool is_universal(const struct schema *schema, const struct schema_pin *pin)
{
    for (size_t i = 1; i < schema->kind_count; i++)
        if (!kind_has_pin(&schema->kinds[i], pin))
            return false;
    return true;
}

struct node *partition_predicate(struct compiler *compiler, struct place place)
{
    const struct schema *schema = compiler->schema;
    cleanup_vec node_vec patterns = {0};
    for (size_t i = 0; schema->kind_count && i < schema->kinds[0].pin_count; i++) {
        const struct schema_pin *pin = &schema->kinds[0].pins[i];
        if (pin_is_symmetric(pin) && is_universal(schema, pin))
            vec_push(&patterns, pin_pattern(compiler, pin, place));
    }
    if (!patterns.count)
        return NULL;
    struct node *node = node_new(compiler, NODE_PREDICATE, place, patterns.items, patterns.count);
    node->value = value_entity(schema->action_type->name, SPAN("*"));
    node->name = SPAN("event");
    node->event.action = ANY_ACTION;
    node->event.kind = ANY_KIND;
    return node;
}

/* Whether it can hold only at an event of the partition. Every predicate has the pins. */
static bool is_confined(const struct node *node)
{
    for (size_t i = 0; node->kind == NODE_AND && i < node->count; i++)
        if (is_confined(node->children[i]))
            return true;
    return node->kind == NODE_PREDICATE ||
           (node->kind == NODE_EXISTS && is_confined(node_last(node)));
}

static struct node *guard(struct compiler *compiler, struct node *node, struct node *partition)
{
    if (is_confined(node))
        return node;
    struct node *both = NODE_OF(compiler, NODE_AND, node->place, partition, node);
    both->free = partition->free | node->free;
    return both;
}

static struct node *negate(struct compiler *compiler, struct node *node)
{
    if (node->kind == NODE_NOT)
        return node->children[0];
    struct node *negation = NODE_OF(compiler, NODE_NOT, node->place, node);
    negation->free = node->free;
    return negation;
}

/* The left side of a `since`, made true at the events of other partitions. */
static struct node *excuse_others(struct compiler *compiler, struct node *left,
                                  struct node *partition)
{
    if (left->kind != NODE_AND)
        return negate(compiler, guard(compiler, negate(compiler, left), partition));
    for (size_t i = 0; i < left->count; i++)
        left->children[i] = excuse_others(compiler, left->children[i], partition);
    left->free |= partition->free;
    return left;
}

void confine_to_partition(struct compiler *compiler, struct node *condition, struct node *partition)
{
    for (size_t i = 0; i < condition->count; i++) {
        confine_to_partition(compiler, condition->children[i], partition);
        condition->free |= condition->children[i]->free & partition->free;
    }
    if (condition->kind == NODE_FORMERLY || condition->kind == NODE_SINCE)
        condition->children[1] = guard(compiler, condition->children[1], partition);
    if (condition->kind == NODE_SINCE)
        condition->children[2] = excuse_others(compiler, condition->children[2], partition);
    if (is_past_operator(condition))
        condition->free |= partition->free;
}
