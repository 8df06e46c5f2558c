#include "policy-lang/literals.h"

#include "policy-lang/cedar/function.h"

/* The X of `context.input.X`, else nothing. */
static struct span input_field(const struct node *node)
{
    const struct node *input = node->kind == NODE_ATTRIBUTE ? node->children[0] : NULL;
    bool is_field = input && input->kind == NODE_ATTRIBUTE && span_is(input->name, "input") &&
                    input->children[0]->kind == NODE_CONTEXT;
    return is_field ? node->name : SPAN("");
}

static void check_term(struct compiler *compiler, const struct literal_check *check,
                       struct span field, const struct node *term)
{
    if (!field.size || compiler->failed)
        return;
    for (size_t i = 0; term->kind == NODE_SET && i < term->count; i++)
        check_term(compiler, check, field, term->children[i]);
    if (term->kind != NODE_LITERAL || term->value.type != VALUE_STRING)
        return;
    const char *advice = check->advise(check->context, field, term->value.string, compiler->arena);
    if (advice)
        refuse(compiler, term->place, "%s never occurs in `%.*s`\n%s",
               place_excerpt(compiler->arena, term->place), SPAN_ARG(field), advice);
}

static bool tests_equality(const struct node *node)
{
    if (node->kind == NODE_COMPARE)
        return !comparison_orders(node->comparison);
    return node->kind == NODE_FUNCTION && node->count == 2 &&
           starts_with(node->function->name, "contains");
}

void check_literals(struct compiler *compiler, const struct literal_check *check,
                    const struct node *node)
{
    for (int side = 0; side < 2 && tests_equality(node); side++)
        check_term(compiler, check, input_field(node->children[side]), node->children[!side]);
    if (node->kind == NODE_PATTERN && node->count && node->path.count == 2 &&
        span_is(node->path.items[0], "input"))
        check_term(compiler, check, node->path.items[1], node->children[0]);
    for (size_t i = 0; i < node->count; i++)
        check_literals(compiler, check, node->children[i]);
}
