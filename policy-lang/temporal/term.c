/* Resolves a formula's terms: gives a slot to each variable and each value of the request. */
#include "policy-lang/cedar/names.h"
#include "policy-lang/temporal/resolver.h"

void resolver_count(struct resolver *resolver, const struct node *node)
{
    if (++resolver->node_count > MAX_FORMULA_NODES)
        refuse(resolver->compiler, node->place,
               "a temporal block has at most %d parts\nsplit it into several", MAX_FORMULA_NODES);
}

static void use_slot(struct node *node, int slot)
{
    node->slot = slot;
    node->free = slot_bit(slot);
}

void resolver_add_slot(struct resolver *resolver, struct node *node, struct slot slot)
{
    struct formula *formula = resolver->formula;
    if (formula->slot_count == MAX_SLOTS) {
        refuse(resolver->compiler, node->place,
               "a temporal block has at most %d variables and values of the request\nsplit it "
               "into several",
               MAX_SLOTS);
        formula->slot_count--;
    }
    resolver->slots[formula->slot_count] = slot;
    use_slot(node, (int)formula->slot_count++);
}

static const struct type *binder_type(struct compiler *compiler, const struct node *binder)
{
    static const struct type *const plain[] = {&type_long, &type_string, &type_bool, &type_decimal,
                                               &type_timepoint};
    for (size_t i = 0; i < COUNT_OF(plain); i++) {
        if (span_equal(type_name(plain[i]), binder->name))
            return plain[i];
    }
    const struct type *entity = schema_find_entity_type(compiler->schema, binder->name);
    if (!entity && !compiler->lax)
        refuse(compiler, place_within(binder->place, binder->name),
               "a variable cannot have the type `%.*s`\nthe types are Long, String, Bool, decimal, "
               "Timepoint and the entity types",
               SPAN_ARG(binder->name));
    return entity ?: &type_any;
}

slot_set resolver_declare(struct resolver *resolver, const struct node *binder)
{
    struct node *variable = binder->children[0];
    if (variable->kind != NODE_VARIABLE) {
        refuse(resolver->compiler, variable->place,
               "the macro declares a variable with this\npass a plain name, such as `n`");
        return 0;
    }
    resolver_add_slot(
        resolver, variable,
        (struct slot){binder_type(resolver->compiler, binder), .declaration = variable});
    resolver->in_scope |= variable->free;
    return variable->free;
}

static const struct type *resolve_variable(struct resolver *resolver, struct node *node)
{
    struct suggestion suggestion = {node->name};
    for (int slot = (int)resolver->formula->slot_count; slot-- > 0;) {
        if (!(resolver->in_scope & slot_bit(slot)))
            continue;
        const struct node *declaration = resolver->slots[slot].declaration;
        if (same_variable(declaration, node)) {
            use_slot(node, slot);
            return resolver->slots[slot].type;
        }
        suggestion_offer(&suggestion, declaration->name);
    }
    refuse(
        resolver->compiler, node->place, "unknown variable `%.*s`\n%s", SPAN_ARG(node->name),
        did_you_mean(resolver->compiler, &suggestion,
                     "declare it with `exists (name: Type).`, or if it is text, put it in quotes"));
    return &type_any;
}

/* Whether it has the same value at every position. */
static bool is_request_term(const struct node *node)
{
    for (size_t i = 0; i < node->count; i++)
        if (!is_request_term(node->children[i]))
            return false;
    return node->kind == NODE_LITERAL || node->kind == NODE_PRINCIPAL ||
           node->kind == NODE_RESOURCE || node->kind == NODE_CONTEXT ||
           node->kind == NODE_ATTRIBUTE || node->kind == NODE_SET;
}

const struct type *resolve_request_term(struct resolver *resolver, struct node *node)
{
    struct formula *formula = resolver->formula;
    struct arena *arena = resolver->compiler->arena;
    cleanup_buffer struct buffer spelling = {0};
    node_encode(&spelling, node);
    struct node source = *node;
    *node = (struct node){NODE_VARIABLE, 1, source.place};
    for (size_t slot = 0; slot < formula->slot_count; slot++) {
        if (span_equal(resolver->slots[slot].spelling, buffer_span(&spelling))) {
            use_slot(node, (int)slot);
            return resolver->slots[slot].type;
        }
    }
    struct slot slot = {&type_any,
                        arena_new(arena, struct node, 1),
                        {arena_span(arena, buffer_span(&spelling)), spelling.size}};
    *slot.source = source;
    resolver_add_slot(resolver, node, slot);
    formula->request_slots |= node->free;
    return &type_any;
}

static const struct type *resolve_written_term(struct resolver *resolver, struct node *node)
{
    if (node->kind == NODE_CONTEXT && resolver->formula->standard)
        refuse(resolver->compiler, node->place,
               "the whole context cannot be used here\nname one of its fields after a dot");
    const struct type *type = resolve_request_term(resolver, node);
    resolver->slots[node->slot].written = true;
    return type;
}

struct node *no_value(struct compiler *compiler, struct place place)
{
    return node_new(compiler, NODE_LITERAL, place, NULL, 0);
}

struct node *compare_nodes(struct compiler *compiler, struct node *left, enum comparison comparison,
                           struct node *right)
{
    struct node *node = NODE_OF(compiler, NODE_COMPARE, left->place, left, right);
    node->comparison = comparison;
    node->free = left->free | right->free;
    return node;
}

void refuse_type(struct compiler *compiler, const struct node *term, const struct type *type,
                 const struct type *wanted)
{
    struct arena *arena = compiler->arena;
    refuse(compiler, term->place, "expected %s, but `%s` is %s%s", type_describe(arena, wanted),
           place_excerpt(arena, term->place), type_describe(arena, type),
           wanted->kind == VALUE_SET ? "\nto match one item, write `field: contains ITEM`" : "");
}

void resolver_require(struct resolver *resolver, const struct node *term, const struct type *type,
                      const struct type *wanted)
{
    if (term->kind == NODE_VARIABLE && wanted->kind != VALUE_LONG)
        resolver->maybe_not_long |= term->free;
    if (!validates(resolver))
        return;
    if (!types_agree(type, wanted))
        refuse_type(resolver->compiler, term, type, wanted);
    else if (resolver->formula->standard && is_of_request(resolver, term))
        vec_push(&resolver->demands, (struct demand){term, wanted});
    else if (term->kind == NODE_VARIABLE && term->free && type == &type_any)
        resolver->slots[term->slot].type = wanted;
}

static const struct type *resolve_literal(struct compiler *compiler, const struct node *node)
{
    const struct type *type = type_of_value(compiler->schema, compiler->arena, &node->value);
    if (compiler->standard)
        require_supported(compiler, node, type);
    return type;
}

static const struct type *resolve_set(struct resolver *resolver, struct node *node)
{
    const struct type *element = &type_any;
    for (size_t i = 0; i < node->count; i++) {
        struct node *item = node->children[i];
        const struct type *type = resolve_term(resolver, item);
        resolver_require(resolver, item, type, element);
        element = element == &type_any ? type : element;
        node->free |= item->free;
    }
    return type_set_of(resolver->compiler->arena, element);
}

const struct type *resolve_term(struct resolver *resolver, struct node *node)
{
    struct compiler *compiler = resolver->compiler;
    resolver_count(resolver, node);
    if (compiler->standard && validates(resolver) &&
        (node->kind == NODE_SET || (node->kind == NODE_LITERAL && node->value.type == VALUE_SET)))
        refuse(compiler, node->place,
               "Dogwood does not load a set that is written out in a temporal condition\nuse a "
               "field of the request, or match one item: `field: contains ITEM`");
    if (node->kind == NODE_LITERAL)
        return resolve_literal(compiler, node);
    if (node->kind == NODE_VARIABLE)
        return resolve_variable(resolver, node);
    if (is_request_term(node))
        return resolve_written_term(resolver, node);
    if (node->kind == NODE_SET)
        return resolve_set(resolver, node);
    if (node->kind == NODE_WILDCARD && !validates(resolver)) {
        *node = *no_value(compiler, node->place);
        return &type_any;
    }
    refuse(compiler, node->place, "%s",
           is_aggregate(node)
               ? "a count or a sum can only be compared\nto use it elsewhere, name it: "
                 "`bind(n, count..., condition)`"
           : node->kind == NODE_WILDCARD
               ? "a wildcard can only be the whole of a field's pattern"
               : "expected a literal, a variable, or a field of the request");
    return &type_any;
}
