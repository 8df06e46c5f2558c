#include "policy-lang/literals.h"

#include "policy-lang/cedar/function.h"
#include "policy-lang/files/mentions.h"

struct review {
    struct compiler *compiler;
    const struct literal_check *check;
    enum literal_owner owner;
};

/* Returns the term to use. A macro's argument may stand in several places, so none is changed. */
static struct node *check_term(struct review review, struct span field, struct node *term)
{
    struct compiler *compiler = review.compiler;
    if (!field.size || compiler->failed)
        return term;
    if (term->kind == NODE_SET) {
        struct node *set = node_new(compiler, NODE_SET, term->place, term->children, term->count);
        for (size_t i = 0; i < set->count; i++)
            set->children[i] = check_term(review, field, set->children[i]);
        return set;
    }
    if (term->kind != NODE_LITERAL || term->value.type != VALUE_STRING)
        return term;
    struct literal_fix fix = review.check->review(
        review.check->context,
        (struct literal){field, term->value.string, true, true, review.owner}, compiler->arena);
    if (fix.advice)
        refuse(compiler, term->place, "%s never occurs in `%.*s`\n%s",
               place_excerpt(compiler->arena, term->place), SPAN_ARG(field), fix.advice);
    if (!fix.spelling)
        return term;
    struct node *respelt = node_new(compiler, NODE_LITERAL, term->place, NULL, 0);
    respelt->value = value_string(span_of(arena_string(compiler->arena, fix.spelling)));
    return respelt;
}

static void check_glob(struct review review, struct span field, struct node *node)
{
    struct compiler *compiler = review.compiler;
    struct spans glob = node->glob;
    struct span *parts = arena_new(compiler->arena, struct span, glob.count);
    for (size_t i = 0; i < glob.count; i++) {
        struct literal part = {field, glob.items[i], i == 0, i + 1 == glob.count, review.owner};
        struct literal_fix fix = review.check->review(review.check->context, part, compiler->arena);
        if (fix.advice)
            refuse(compiler, node->place, "this pattern never matches `%.*s`\n%s", SPAN_ARG(field),
                   fix.advice);
        parts[i] = fix.spelling ? span_of(arena_string(compiler->arena, fix.spelling)) : part.text;
    }
    node->glob.items = parts;
}

bool node_tests_equality(const struct node *node)
{
    if (node->kind == NODE_COMPARE)
        return !comparison_orders(node->comparison);
    return node->kind == NODE_FUNCTION && node->count == 2 &&
           starts_with(node->function->name, "contains");
}

static void check_node(struct review review, struct node *node)
{
    if (node->kind == NODE_PREDICATE) {
        int action = schema_find_action_entity(review.compiler->schema, &node->value);
        bool on_file = action >= 0 && review.compiler->schema->actions[action].on_file;
        review.owner = on_file ? OF_FILE : OF_NO_FILE;
    }
    for (int side = 0; side < 2 && node_tests_equality(node); side++)
        node->children[!side] =
            check_term(review, node_input_field(node->children[side]), node->children[!side]);
    if (node->kind == NODE_LIKE && node_input_field(node->children[0]).size)
        check_glob(review, node_input_field(node->children[0]), node);
    if (node->kind == NODE_PATTERN && node->path.count == 2 &&
        span_is(node->path.items[0], "input")) {
        if (node->match == MATCH_LIKE)
            check_glob(review, node->path.items[1], node);
        else
            node->children[0] = check_term(review, node->path.items[1], node->children[0]);
    }
    for (size_t i = 0; i < node->count; i++)
        check_node(review, node->children[i]);
}

void check_literals(struct compiler *compiler, const struct literal_check *check, struct node *node)
{
    bool files = false, others = false;
    for (size_t i = 0; i < compiler->schema->action_count; i++) {
        const struct schema_action *action = &compiler->schema->actions[i];
        if (action->on_file || span_is(action->name, "http:request"))
            *(action->on_file ? &files : &others) |= condition_names(node, action);
    }
    check_node((struct review){compiler, check,
                               !files   ? OF_NO_FILE
                               : others ? OF_EITHER
                                        : OF_FILE},
               node);
}
