#include "policy-lang/cedar/guard.h"

#include "common/order.h"

enum {
    ITEMS_PER_STEP = 16 /* bytes hashed, or guards passed over */
};

static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * 0x9E3779B97F4A7C15U + 1;
    return hash ^ hash >> 29;
}

static uint64_t hash_text(struct guards *guards, uint64_t hash, struct span text)
{
    guards->steps += 1 + text.size / ITEMS_PER_STEP;
    for (size_t i = 0; i < text.size; i++)
        hash = mix(hash, (unsigned char)text.data[i]);
    return mix(hash, text.size);
}

static uint64_t hash_value(struct guards *guards, uint64_t hash, const struct value *value)
{
    guards->steps++;
    hash = mix(hash, value->type);
    switch (value->type) {
    case VALUE_BOOL:
        return mix(hash, value->boolean);
    case VALUE_STRING:
        return hash_text(guards, hash, value->string);
    case VALUE_ENTITY:
        return hash_text(guards, hash_text(guards, hash, value->entity.type), value->entity.id);
    case VALUE_IP:
        return hash_text(guards, hash, (struct span){(const char *)&value->ip, sizeof value->ip});
    case VALUE_SET:
        for (size_t i = 0; i < value->set.count; i++)
            hash = hash_value(guards, hash, &value->set.items[i]);
        return hash;
    default:
        return mix(hash, (uint64_t)value->number);
    }
}

uint64_t guard_of_attribute(struct guards *guards, uint64_t owner, struct span name)
{
    return hash_text(guards, mix(owner, NODE_ATTRIBUTE), name);
}

uint64_t guard_of(struct guards *guards, const struct node *expression)
{
    if (expression->kind == NODE_ATTRIBUTE)
        return guard_of_attribute(guards, guard_of(guards, expression->children[0]),
                                  expression->name);
    uint64_t hash = hash_text(guards, mix(0, expression->kind), expression->name);
    if (expression->kind == NODE_LITERAL)
        return hash_value(guards, hash, &expression->value);
    if (expression->kind == NODE_TEMPORAL)
        return hash_text(guards, hash, expression->place.text);
    if (expression->kind == NODE_COMPARE)
        hash = mix(hash, expression->comparison);
    if (expression->kind == NODE_HAS || expression->kind == NODE_LIKE)
        VEC_EACH (part, expression->kind == NODE_HAS ? &expression->path : &expression->glob)
            hash = hash_text(guards, hash, *part);
    for (size_t i = 0; i < expression->count; i++)
        hash = mix(hash, guard_of(guards, expression->children[i]));
    return hash;
}

uint64_t guard_of_tag(struct guards *guards, const struct node *call)
{
    return mix(mix(guard_of(guards, call->children[0]), NODE_FUNCTION),
               guard_of(guards, call->children[1]));
}

bool guards_have(struct guards *guards, uint64_t guard)
{
    size_t left = guards->count;
    while (left && guards->items[left - 1] != guard)
        left--;
    guards->steps += (guards->count - left) / ITEMS_PER_STEP;
    return left;
}

void guards_set_aside(struct guards *guards, size_t first, struct guards *aside)
{
    aside->count = 0;
    for (size_t i = first; i < guards->count; i++)
        vec_push(aside, guards->items[i]);
    guards->count = first;
}

static int order_guards(const void *a, const void *b)
{
    uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;
    return ORDER(left, right);
}

void guards_intersect(struct guards *guards, size_t first, struct guards *other)
{
    size_t end = other->count ? guards->count : first;
    if (end > first)
        qsort(other->items, other->count, sizeof *other->items, order_guards);
    guards->steps += end - first + other->count;
    guards->count = first;
    for (size_t i = first; i < end; i++)
        if (bsearch(&guards->items[i], other->items, other->count, sizeof *other->items,
                    order_guards))
            guards->items[guards->count++] = guards->items[i];
}
