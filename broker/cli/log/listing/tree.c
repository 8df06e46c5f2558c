/* `weir log --tree`: each action under the command that made it. */
#include <sys/param.h>

#include "broker/cli/log/listing/listing.h"
#include "common/order.h"

enum {
    MOST_MEBIBYTES = 256,
    DEEPEST_DRAWN = 12, /* below that, a number gives the depth */
};

struct node {
    struct log_entry *entry;
    struct node *parent, *child, *sibling; /* the first child, and the next sibling */
    bool is_selected;
};

struct forest {
    struct merge *merge;
    void *by_id;
    VEC(struct node *) nodes;
    size_t bytes;
};

static void forest_free(struct forest *forest)
{
    tree_forget(forest->by_id);
    VEC_EACH (node, &forest->nodes) {
        free((*node)->entry);
        free(*node);
    }
    free(forest->nodes.items);
}

static int order_by_id(const void *first, const void *second)
{
    const struct log_entry *a = ((const struct node *)first)->entry;
    const struct log_entry *b = ((const struct node *)second)->entry;
    return a->history != b->history ? ORDER(a->history, b->history) : ORDER(a->id, b->id);
}

static int order_by_id_at(const void *first, const void *second)
{
    return order_by_id(*(struct node *const *)first, *(struct node *const *)second);
}

static int order_by_time_at(const void *first, const void *second)
{
    return strcmp((*(struct node *const *)first)->entry->time,
                  (*(struct node *const *)second)->entry->time)
               ?: order_by_id_at(first, second);
}

/* Takes the entry. */
static struct node *plant(struct forest *forest, struct log_entry *entry)
{
    struct node *node = allocate(sizeof *node);
    node->entry = entry;
    vec_push(&forest->nodes, node);
    tsearch(node, &forest->by_id, order_by_id);
    forest->bytes += entry->size + 3 * sizeof *node;
    return node;
}

/* A parent is older than its child, so this ends. One that was pruned leaves the child a root. */
static bool add_ancestors(struct forest *forest, struct node *node, struct error *err)
{
    while (node->entry->parent && node->entry->parent < node->entry->id) {
        struct log_entry key = {node->entry->history, node->entry->parent}, *parent;
        struct node **known = tfind(&(struct node){&key}, &forest->by_id, order_by_id);
        if (known) {
            node->parent = *known;
            break;
        }
        if (!merge_find(forest->merge, key.history, key.id, &parent, err))
            return false;
        if (!parent)
            break;
        node = node->parent = plant(forest, parent);
    }
    return true;
}

static bool grow(struct forest *forest, struct error *err)
{
    for (struct log_entry *entry; merge_next(forest->merge, &entry, err);) {
        if (!entry)
            return true;
        struct node *node = plant(forest, entry);
        node->is_selected = true;
        if (!add_ancestors(forest, node, err))
            return false;
        if (forest->bytes >> 20 >= MOST_MEBIBYTES)
            return fail(err,
                        "a tree of so many actions needs over %d MiB; choose fewer with --session, "
                        "--since or --last",
                        MOST_MEBIBYTES);
    }
    return false;
}

/* Returns the first root. */
static struct node *link_children(struct forest *forest)
{
    struct node *roots = NULL;
    if (forest->nodes.count)
        qsort(forest->nodes.items, forest->nodes.count, sizeof *forest->nodes.items,
              forest->merge->shelf->is_several ? order_by_time_at : order_by_id_at);
    for (size_t i = forest->nodes.count; i--;) {
        struct node *node = forest->nodes.items[i];
        struct node **first = node->parent ? &node->parent->child : &roots;
        node->sibling = *first;
        *first = node;
    }
    return roots;
}

/* `goes_on[level]` tells whether the ancestor at that depth has a sibling to come. */
static bool print_node(struct printer *printer, const struct node *node, size_t depth,
                       const bool *goes_on, struct error *err)
{
    cleanup_buffer struct buffer lines = {0}, beside = {0};
    for (size_t level = 1; level <= MIN(depth, DEEPEST_DRAWN); level++) {
        const char *trunk = goes_on[level] ? "│ " : "  ";
        buffer_add_string(&beside, trunk);
        buffer_add_string(&lines, level < depth ? trunk : node->sibling ? "├ " : "└ ");
    }
    if (depth > DEEPEST_DRAWN)
        buffer_printf(&lines, "(%zu) ", depth);
    const struct branch branch = {buffer_string(&lines), buffer_string(&beside), depth,
                                  !node->is_selected};
    return printer_add(printer, node->entry, &branch, err);
}

bool listing_tree(struct merge *merge, struct printer *printer, struct error *err)
{
    CLEANUP(forest_free) struct forest forest = {merge};
    if (!grow(&forest, err))
        return false;
    bool goes_on[DEEPEST_DRAWN + 1] = {0};
    size_t depth = 0;
    for (const struct node *node = link_children(&forest); node;) {
        if (depth <= DEEPEST_DRAWN)
            goes_on[depth] = node->sibling;
        if (!print_node(printer, node, depth, goes_on, err))
            return false;
        if (node->child) {
            node = node->child;
            depth++;
            continue;
        }
        for (; !node->sibling && node->parent; depth--)
            node = node->parent;
        node = node->sibling;
    }
    return true;
}
