/* Resolves a formula: gives each variable a slot, and checks each part's role and type. */
#include "policy-lang/temporal/formula.h"

#include <sys/param.h>

#include "policy-lang/cedar/names.h"

struct resolver {
    struct compiler *compiler;
    struct formula *formula;
    struct slot slots[MAX_SLOTS];
    slot_set in_scope;
    size_t node_count;
    node_vec vetted;
};

static void resolve_condition(struct resolver *resolver, struct node *node);
static const struct type *resolve_term(struct resolver *resolver, struct node *node);

static void count_node(struct resolver *resolver, const struct node *node)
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

static void add_slot(struct resolver *resolver, struct node *node, struct slot slot)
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

static bool same_variable(const struct node *a, const struct node *b)
{
    return span_equal(a->name, b->name) && a->expansion == b->expansion;
}

static const struct type *binder_type(struct compiler *compiler, const struct node *binder)
{
    static const struct type *const plain[] = {&type_long, &type_string, &type_bool, &type_decimal,
                                               &type_timepoint};
    for (size_t i = 0; i < COUNT_OF(plain); i++) {
        struct span name =
            plain[i]->name.size ? plain[i]->name : span_of(value_type_name(plain[i]->kind));
        if (span_equal(name, binder->name))
            return plain[i];
    }
    const struct type *entity = schema_find_entity_type(compiler->schema, binder->name);
    if (!entity)
        refuse(compiler, place_within(binder->place, binder->name),
               "a variable cannot have the type `%.*s`\nthe types are Long, String, Bool, decimal, "
               "Timepoint and the entity types",
               SPAN_ARG(binder->name));
    return entity ?: &type_any;
}

static slot_set declare(struct resolver *resolver, const struct node *binder)
{
    struct node *variable = binder->children[0];
    if (variable->kind != NODE_VARIABLE) {
        refuse(resolver->compiler, variable->place,
               "the macro declares a variable with this\npass a plain name, such as `n`");
        return 0;
    }
    add_slot(resolver, variable,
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

/* Turns the term into a variable. The type checker later holds it to its slot's type. */
static const struct type *resolve_request_term(struct resolver *resolver, struct node *node)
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
    add_slot(resolver, node, slot);
    formula->request_slots |= node->free;
    return &type_any;
}

static void require(struct resolver *resolver, const struct node *term, const struct type *type,
                    const struct type *wanted)
{
    struct arena *arena = resolver->compiler->arena;
    if (!types_agree(type, wanted))
        refuse(resolver->compiler, term->place, "expected %s, but `%s` is %s%s",
               type_describe(arena, wanted), place_excerpt(arena, term->place),
               type_describe(arena, type),
               wanted->kind == VALUE_SET ? "\nto match one item, write `field: contains ITEM`"
                                         : "");
    else if (term->kind == NODE_VARIABLE && term->free && type == &type_any)
        resolver->slots[term->slot].type = wanted;
}

static const struct type *resolve_set(struct resolver *resolver, struct node *node)
{
    const struct type *element = &type_any;
    for (size_t i = 0; i < node->count; i++) {
        struct node *item = node->children[i];
        const struct type *type = resolve_term(resolver, item);
        require(resolver, item, type, element);
        element = element == &type_any ? type : element;
        node->free |= item->free;
    }
    return type_set_of(resolver->compiler->arena, element);
}

static const struct type *resolve_term(struct resolver *resolver, struct node *node)
{
    struct compiler *compiler = resolver->compiler;
    count_node(resolver, node);
    if (node->kind == NODE_LITERAL)
        return type_of_value(compiler->schema, compiler->arena, &node->value);
    if (node->kind == NODE_VARIABLE)
        return resolve_variable(resolver, node);
    if (is_request_term(node))
        return resolve_request_term(resolver, node);
    if (node->kind == NODE_SET)
        return resolve_set(resolver, node);
    refuse(compiler, node->place, "%s",
           is_aggregate(node)
               ? "a count or a sum can only be compared\nto use it elsewhere, name it: "
                 "`bind(n, count..., condition)`"
           : node->kind == NODE_WILDCARD
               ? "a wildcard can only be the whole of a field's pattern"
               : "expected a literal, a variable, or a field of the request");
    return &type_any;
}

static void resolve_summand(struct resolver *resolver, struct node *summand, slot_set declared)
{
    const struct type *type = resolve_term(resolver, summand);
    if (summand->kind != NODE_VARIABLE || !(summand->free & declared)) {
        refuse(resolver->compiler, summand->place,
               "a sum adds up one of its own variables\nlist this one after `for`");
        return;
    }
    require(resolver, summand, type, &type_long);
    resolver->slots[summand->slot].summed = true;
}

/* An `exists`, a `count` or a `sum`. */
static void resolve_scope(struct resolver *resolver, struct node *node)
{
    size_t first = node->kind == NODE_SUM ? 1 : 0;
    slot_set declared = 0;
    for (size_t i = first; i + 1 < node->count && !resolver->compiler->failed; i++) {
        declared |= declare(resolver, node->children[i]);
        for (size_t j = first; j < i; j++)
            if (same_variable(node->children[i]->children[0], node->children[j]->children[0]))
                refuse(resolver->compiler, node->children[i]->place,
                       "this variable is listed twice");
    }
    if (node->kind == NODE_SUM)
        resolve_summand(resolver, node->children[0], declared);
    resolve_condition(resolver, node_last(node));
    node->free = node_last(node)->free & ~declared;
    resolver->in_scope &= ~declared;
}

slot_set aggregate_slots(const struct node *aggregate)
{
    slot_set slots = 0;
    for (size_t i = 0; i < aggregate->count; i++)
        if (aggregate->children[i]->kind == NODE_BINDER)
            slots |= aggregate->children[i]->children[0]->free;
    return slots;
}

static const struct type *resolve_operand(struct resolver *resolver, struct node *node)
{
    if (!is_aggregate(node))
        return resolve_term(resolver, node);
    resolve_scope(resolver, node);
    return &type_long;
}

static void resolve_comparison(struct resolver *resolver, struct node *node)
{
    struct node *left_node = node->children[0], *right_node = node->children[1];
    const struct type *left = resolve_operand(resolver, left_node);
    const struct type *right = resolve_operand(resolver, right_node);
    if (comparison_orders(node->comparison) && left != &type_timepoint) {
        require(resolver, left_node, left, &type_long);
        left = &type_long;
    }
    require(resolver, right_node, right, left);
    require(resolver, left_node, left, right);
    node->free = left_node->free | right_node->free;
}

static const struct attribute *field_of(struct compiler *compiler,
                                        const struct schema_action *action,
                                        const struct node *predicate, const struct node *pattern)
{
    const struct type *type = action->events[predicate->event.kind];
    const struct attribute *attribute = NULL;
    for (size_t i = 0; i < pattern->path.count; i++, type = attribute->type) {
        struct span name = pattern->path.items[i];
        if ((attribute = type_attribute(type, name)))
            continue;
        refuse(compiler, place_within(pattern->place, name), "%.*s %.*s has no field `%.*s`\n%s",
               SPAN_ARG(action->name), SPAN_ARG(predicate->name), SPAN_ARG(name),
               span_is(name, "output") ? "only a `response` has an output"
                                       : attribute_advice(compiler, type, name));
        return type_attribute(&type_any, name);
    }
    if (type->kind == VALUE_RECORD)
        refuse(compiler, pattern->place, "this is a group of fields\nname one of them after a dot");
    return attribute;
}

/* Every action that the predicate covers must have the field. */
static const struct attribute *
resolve_field(struct compiler *compiler, const struct node *predicate, const struct node *pattern)
{
    const struct attribute *attribute = type_attribute(&type_any, SPAN(""));
    for (size_t i = 0; i < compiler->schema->action_count && !compiler->failed; i++)
        if (predicate_covers(predicate, i))
            attribute = field_of(compiler, &compiler->schema->actions[i], predicate, pattern);
    return attribute;
}

/* The type of what the pattern is matched against: the field, or one of its items. */
static const struct type *matched_type(struct compiler *compiler, const struct node *pattern)
{
    const struct type *field = pattern->attribute->type;
    const struct type *item = field->kind == VALUE_SET ? field->element : field;
    if (pattern->match == MATCH_LIKE && !types_agree(item, &type_string))
        refuse(compiler, pattern->place, "`like` needs a String or a Set<String>, but this is %s",
               type_describe(compiler->arena, field));
    if (pattern->match == MATCH_CONTAINS && field->kind != VALUE_SET && field->kind != VALUE_ABSENT)
        refuse(
            compiler, pattern->place,
            "`contains` needs a set, but this is %s\nfor part of a string, write `like \"*part*\"`",
            type_describe(compiler->arena, field));
    return pattern->match == MATCH_EQUAL ? field : item;
}

/* A pattern cannot take a set apart, so `P{f: [x]}` becomes `P{f: v} && v == [x]`. Returns the
 * comparison. */
static struct node *extract_set(struct resolver *resolver, struct node *pattern)
{
    struct compiler *compiler = resolver->compiler;
    struct node *set = pattern->children[0];
    struct node *variable = node_new(compiler, NODE_VARIABLE, set->place, NULL, 0);
    add_slot(resolver, variable, (struct slot){&type_any, .declaration = variable});
    pattern->children[0] = variable;
    pattern->free = variable->free;
    struct node *test = NODE_OF(compiler, NODE_COMPARE, set->place, variable, set);
    test->comparison = EQUAL;
    test->free = variable->free | set->free;
    return test;
}

static void conjoin_extracted(struct compiler *compiler, struct node *predicate, struct node *test)
{
    struct node *inner = arena_new(compiler->arena, struct node, 1);
    *inner = *predicate;
    struct node *variable = test->children[0];
    struct node *both = NODE_OF(compiler, NODE_AND, inner->place, inner, test);
    struct node *binder = NODE_OF(compiler, NODE_BINDER, variable->place, variable);
    both->free = inner->free | test->free;
    *predicate = *NODE_OF(compiler, NODE_EXISTS, inner->place, binder, both);
    predicate->free = both->free & ~variable->free;
}

/* Returns whether it can fail to match. */
static bool resolve_pattern(struct resolver *resolver, const struct node *predicate,
                            struct node *pattern, node_vec *extracted)
{
    count_node(resolver, pattern);
    pattern->attribute = resolve_field(resolver->compiler, predicate, pattern);
    const struct type *type = matched_type(resolver->compiler, pattern);
    if (pattern->match == MATCH_LIKE)
        return true;
    struct node *term = pattern->children[0];
    if (term->kind == NODE_WILDCARD && pattern->match == MATCH_EQUAL)
        return false;
    require(resolver, term, resolve_term(resolver, term), type);
    pattern->free = term->free;
    if (term->kind == NODE_SET)
        vec_push(extracted, extract_set(resolver, pattern));
    return true;
}

static void resolve_predicate(struct resolver *resolver, struct node *node)
{
    cleanup_vec node_vec extracted = {0};
    size_t kept = 0, constants = 0;
    bool vetted = false;
    for (size_t i = 0; i < node->count && !resolver->compiler->failed; i++) {
        struct node *pattern = node->children[i];
        if (!resolve_pattern(resolver, node, pattern, &extracted))
            continue;
        node->free |= pattern->free;
        vetted |= pattern->attribute->type->kind == VALUE_ABSENT;
        vetted |= pattern->attribute->may_be_unknown;
        /* Constants go first: they turn most events away, and cheaply. */
        size_t at = pattern->free ? kept : constants++;
        memmove(&node->children[at + 1], &node->children[at], (kept++ - at) * sizeof pattern);
        node->children[at] = pattern;
    }
    node->count = kept;
    if (vetted) {
        vec_push(&resolver->vetted, arena_new(resolver->compiler->arena, struct node, 1));
        *resolver->vetted.items[resolver->vetted.count - 1] = *node;
    }
    VEC_EACH (test, &extracted)
        conjoin_extracted(resolver->compiler, node, *test);
}

static void check_window(struct compiler *compiler, const struct node *window)
{
    if (window->kind != NODE_WINDOW)
        refuse(compiler, window->place, "expected a window\nwrite it like 30s, 15m, 1h or 7d");
    else if (window->value.number > compiler->schema->max_window)
        refuse(compiler, window->place, "a window is at most %s",
               window_describe(compiler->arena, compiler->schema->max_window));
}

static void resolve_tp(struct resolver *resolver, struct node *node)
{
    struct node *variable = node->children[0];
    if (resolve_term(resolver, variable) != &type_timepoint ||
        variable->free & resolver->formula->request_slots)
        refuse(resolver->compiler, variable->place,
               "`tp` needs a variable that is declared as a Timepoint");
    node->free = variable->free;
}

static void resolve_condition(struct resolver *resolver, struct node *node)
{
    count_node(resolver, node);
    size_t first = 0;
    switch (node->kind) {
    case NODE_FORMERLY:
    case NODE_PREVIOUS:
    case NODE_SINCE:
        check_window(resolver->compiler, node->children[first++]);
        __attribute__((fallthrough));
    case NODE_AND:
    case NODE_NOT:
        for (size_t i = first; i < node->count && !resolver->compiler->failed; i++) {
            resolve_condition(resolver, node->children[i]);
            node->free |= node->children[i]->free;
        }
        break;
    case NODE_EXISTS:
        resolve_scope(resolver, node);
        break;
    case NODE_TP:
        resolve_tp(resolver, node);
        break;
    case NODE_PREDICATE:
        resolve_predicate(resolver, node);
        break;
    case NODE_COMPARE:
        resolve_comparison(resolver, node);
        break;
    default:
        refuse(resolver->compiler, node->place.call ? node->place.call->place : node->place, "%s",
               is_aggregate(node)
                   ? "this is a number, not a condition\ncompare it, as in `(count...) >= 10`"
                   : "expected a condition\nan event pattern is written "
                     "`Action::\"name\"::kind{ field: value }`");
    }
}

static int64_t horizon_of(const struct node *node)
{
    int64_t longest = 0;
    for (size_t i = 0; i < node->count; i++) {
        int64_t part = horizon_of(node->children[i]);
        longest = MAX(longest, part);
    }
    bool looks_back = node->count && node->children[0]->kind == NODE_WINDOW;
    return longest + (looks_back ? node_window(node) : 0);
}

struct formula *formula_resolve(struct compiler *compiler, struct node *condition)
{
    struct arena *arena = compiler->arena;
    struct formula *formula = arena_new(arena, struct formula, 1);
    struct resolver resolver = {compiler, formula};
    resolve_condition(&resolver, condition);

    struct slot *slots = arena_new(arena, struct slot, formula->slot_count);
    formula->slots = memcpy(slots, resolver.slots, formula->slot_count * sizeof *slots);
    const struct node **vetted = arena_new(arena, const struct node *, resolver.vetted.count);
    VEC_EACH (predicate, &resolver.vetted)
        vetted[formula->vetted_count++] = *predicate;
    free(resolver.vetted.items);
    formula->vetted = vetted;
    formula->condition = condition;
    if (!compiler->failed)
        formula_check_safety(compiler, formula);
    if (!compiler->failed) {
        formula->horizon = horizon_of(condition);
        formula_set_digest(formula);
    }
    return formula;
}
