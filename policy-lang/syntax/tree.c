#include "policy-lang/syntax/tree.h"

#include <inttypes.h>
#include <sys/param.h>

struct node *node_new(struct compiler *compiler, enum node_kind kind, struct place place,
                      struct node *const *children, size_t count)
{
    struct node *node = arena_allocate(compiler->arena, 1, sizeof *node + count * sizeof *children);
    node->kind = kind;
    node->place = place;
    node->children = (struct node **)(node + 1);
    node->count = count;
    for (size_t i = 0; i < count; i++)
        node->children[i] = children[i];
    node_measure(compiler, node);
    if (++compiler->node_count > MAX_NODES)
        refuse(compiler, place,
               "the policy has more than %d parts, counting what its macros expand to", MAX_NODES);
    return node;
}

void node_measure(struct compiler *compiler, struct node *node)
{
    node->height = 1;
    for (size_t i = 0; i < node->count; i++)
        node->height = MAX(node->height, node->children[i]->height + 1);
    if (node->height > MAX_NESTING)
        refuse(compiler, node->place, "this is nested more than %d deep\nsplit it into rules",
               MAX_NESTING);
}

static const struct {
    char name;
    int64_t seconds;
} units[] = {{'d', 86400}, {'h', 3600}, {'m', 60}, {'s', 1}};

const char *window_describe(struct arena *arena, int64_t microseconds)
{
    int64_t seconds = microseconds / MICROSECONDS_PER_SECOND;
    size_t i = 0;
    while (units[i].seconds > 1 && (seconds < units[i].seconds || seconds % units[i].seconds))
        i++;
    return arena_printf(arena, "%" PRId64 "%c", seconds / units[i].seconds, units[i].name);
}

int64_t window_unit(struct span name)
{
    for (size_t i = 0; i < COUNT_OF(units); i++)
        if (name.size == 1 && name.data[0] == units[i].name)
            return units[i].seconds * MICROSECONDS_PER_SECOND;
    return 0;
}

const char *request_part_name(enum node_kind kind)
{
    static const char *const names[] = {[NODE_PRINCIPAL] = "principal",
                                        [NODE_ACTION] = "action",
                                        [NODE_RESOURCE] = "resource",
                                        [NODE_CONTEXT] = "context"};
    return kind < COUNT_OF(names) ? names[kind] : NULL;
}

struct span node_input_field(const struct node *node)
{
    const struct node *input = node->kind == NODE_ATTRIBUTE ? node->children[0] : NULL;
    bool is_field = input && input->kind == NODE_ATTRIBUTE && span_is(input->name, "input") &&
                    input->children[0]->kind == NODE_CONTEXT;
    return is_field ? node->name : SPAN("");
}
