#include "policy-lang/index/footprint.h"

enum {
    LINE_BYTES = 64,
    MAX_LINES = 160,
    RECENT_LINES = 4, /* what is read together mostly lies together, so repeats are close */
};

struct lines {
    size_t count;
    const char *items[MAX_LINES];
};

static void add_line(struct lines *lines, const void *address)
{
    for (size_t back = 1; back <= lines->count && back <= RECENT_LINES; back++)
        if (((uintptr_t)lines->items[lines->count - back] ^ (uintptr_t)address) < LINE_BYTES)
            return;
    if (lines->count < MAX_LINES)
        lines->items[lines->count++] = address;
}

static void add_object(struct lines *lines, const void *object, size_t size)
{
    for (size_t at = 0; at < size && lines->count < MAX_LINES; at += LINE_BYTES)
        add_line(lines, (const char *)object + at);
    if (size)
        add_line(lines, (const char *)object + size - 1);
}

static void add_text(struct lines *lines, struct span text)
{
    if (text.size)
        add_line(lines, text.data);
}

static void add_formula(struct lines *lines, const struct formula *formula);

static void add_node(struct lines *lines, const struct node *node)
{
    if (lines->count == MAX_LINES)
        return;
    add_object(lines, node, node->kind == NODE_CONTEXT ? sizeof node->kind : sizeof *node);
    add_object(lines, node->children, node->count * sizeof *node->children);
    add_text(lines, node->name);
    if (node->kind == NODE_LITERAL && node->value.type == VALUE_STRING)
        add_text(lines, node->value.string);
    if (node->kind == NODE_LITERAL && node->value.type == VALUE_ENTITY) {
        add_text(lines, node->value.entity.type);
        add_text(lines, node->value.entity.id);
    }
    if (node->kind == NODE_PATTERN) {
        add_object(lines, node->path.items, node->path.count * sizeof(struct span));
        add_text(lines, node->path.items[0]);
    }
    if (node->kind == NODE_TEMPORAL)
        add_formula(lines, node->formula);
    for (size_t i = 0; node->kind != NODE_TEMPORAL && i < node->count; i++)
        add_node(lines, node->children[i]);
}

static void add_operands(struct lines *lines, const struct node *node)
{
    add_object(lines, node, sizeof *node);
    add_object(lines, node->children, node->count * sizeof *node->children);
    for (size_t i = 0; i < node->count; i++)
        add_object(lines, node->children[i], sizeof *node);
}

static void add_steps(struct lines *lines, const struct step *step)
{
    for (; step && lines->count < MAX_LINES; step = step->next) {
        add_object(lines, step, sizeof *step);
        if (step->kind == STEP_MATCH)
            add_node(lines, step->node);
        if (step->kind == STEP_COMPARE || step->kind == STEP_POSITION)
            add_operands(lines, step->node);
        if (step->table)
            add_object(lines, step->table, sizeof *step->table);
        add_steps(lines, step->body);
        add_steps(lines, step->breakers);
        add_steps(lines, step->aggregates[0].body);
        add_steps(lines, step->aggregates[1].body);
    }
}

static void add_formula(struct lines *lines, const struct formula *formula)
{
    add_object(lines, formula, sizeof *formula);
    add_object(lines, formula->slots, formula->slot_count * sizeof *formula->slots);
    add_object(lines, formula->vetted, formula->vetted_count * sizeof *formula->vetted);
    for (size_t i = 0; i < formula->slot_count; i++)
        if (formula->slots[i].source)
            add_node(lines, formula->slots[i].source);
    for (size_t i = 0; i < formula->vetted_count; i++)
        add_node(lines, formula->vetted[i]);
    add_steps(lines, formula->plan);
}

static struct footprint keep(struct arena *arena, const struct lines *lines)
{
    return (struct footprint){arena_copy(arena, lines->items, lines->count, sizeof *lines->items),
                              lines->count};
}

struct footprint footprint_of_condition(struct arena *arena, const struct node *condition)
{
    struct lines lines = {0};
    add_node(&lines, condition);
    return keep(arena, &lines);
}

struct footprint footprint_of_table(struct arena *arena, const struct table_plan *table)
{
    struct lines lines = {0};
    add_object(&lines, table, sizeof *table);
    add_object(&lines, table->formula, sizeof *table->formula);
    add_object(&lines, table->formula->slots, table->formula->slot_count * sizeof(struct slot));
    add_steps(&lines, table->producer);
    return keep(arena, &lines);
}
