/* Replaces each macro call with a copy of the macro's body. Bodies call no macros, so it ends. */
#include "policy-lang/syntax/syntax.h"

struct expander {
    struct compiler *compiler;
    const struct program *program;
    const struct policy_source *library_source;
    struct program library;
};

static const struct macro *find_in(const struct program *program, const struct node *call)
{
    const struct macro *found = NULL;
    VEC_EACH (macro, &program->macros)
        if (span_equal(macro->name.text, call->name) &&
            (!found || macro->name.source == call->place.source))
            found = macro;
    return found;
}

static const struct macro *find_macro(struct expander *expander, const struct node *call)
{
    const struct macro *macro = find_in(expander->program, call);
    if (macro)
        return macro;
    if (!expander->library.macros.count)
        parse_source(expander->compiler, expander->library_source, &expander->library);
    if ((macro = find_in(&expander->library, call)))
        return macro;

    struct suggestion suggestion = {call->name};
    VEC_EACH (known, &expander->program->macros)
        suggestion_offer(&suggestion, known->name.text);
    VEC_EACH (known, &expander->library.macros)
        suggestion_offer(&suggestion, known->name.text);
    refuse(expander->compiler, place_within(call->place, call->name), "unknown macro `%.*s`\n%s",
           SPAN_ARG(call->name),
           did_you_mean(expander->compiler, &suggestion,
                        call->temporal ? "define it with `def temporal`"
                                       : "define it with `def cedar`"));
    return NULL;
}

static void check_call(struct compiler *compiler, const struct node *call,
                       const struct macro *macro)
{
    if (macro->temporal != call->temporal)
        refuse(compiler, call->place, "`%.*s` is a %s", SPAN_ARG(call->name),
               macro->temporal ? "temporal macro\ncall it inside `when temporal { ... }`"
                               : "Cedar macro\ncall it inside `when { ... }`, without `temporal`");
    if (macro->parameters.count == call->count)
        return;
    cleanup_buffer struct buffer list = {0};
    for (size_t i = 0; i < macro->parameters.count; i++)
        buffer_printf(&list, "%s%.*s", i ? ", " : "", SPAN_ARG(macro->parameters.items[i]));
    refuse(compiler, call->place, "`%.*s` takes %zu argument%s, not %zu\nit is %.*s(%s)",
           SPAN_ARG(call->name), macro->parameters.count, macro->parameters.count == 1 ? "" : "s",
           call->count, SPAN_ARG(call->name), buffer_string(&list));
}

/* `node` with other children. */
static struct node *rebuild(struct compiler *compiler, const struct node *node,
                            struct node *const *children, size_t count)
{
    struct node *copy = node_new(compiler, node->kind, node->place, children, count);
    struct node shape = *copy;
    *copy = *node;
    copy->children = shape.children;
    copy->count = shape.count;
    copy->height = shape.height;
    return copy;
}

static struct node *refine(struct compiler *compiler, struct node *refinement)
{
    const struct node *predicate = refinement->children[0];
    if (predicate->kind != NODE_PREDICATE) {
        refuse(compiler, predicate->place,
               "the macro adds fields to this, so it must be a single event pattern");
        return refinement;
    }
    cleanup_vec node_vec patterns = {0};
    for (size_t i = 0; i < predicate->count; i++)
        vec_push(&patterns, predicate->children[i]);
    for (size_t i = 1; i < refinement->count; i++)
        vec_push(&patterns, refinement->children[i]);
    return rebuild(compiler, predicate, patterns.items, patterns.count);
}

/* Copies part of the body of the macro that `call` calls, or with no call, an argument. Later
 * passes annotate nodes, so no two uses may share one. */
static struct node *instantiate(struct compiler *compiler, struct node *node,
                                const struct node *call)
{
    if (compiler->failed)
        return node;
    if (call && node->kind == NODE_PARAMETER)
        return instantiate(compiler, call->children[node->slot], NULL);
    struct node *copy = rebuild(compiler, node, node->children, node->count);
    if (call) {
        copy->place.call = call;
        if (copy->kind == NODE_VARIABLE)
            copy->expansion = call;
    }
    for (size_t i = 0; i < copy->count; i++)
        copy->children[i] = instantiate(compiler, copy->children[i], call);
    node_measure(compiler, copy);
    return copy->kind == NODE_REFINE ? refine(compiler, copy) : copy;
}

static struct node *expand(struct expander *expander, struct node *node)
{
    struct compiler *compiler = expander->compiler;
    for (size_t i = 0; i < node->count && !compiler->failed; i++)
        node->children[i] = expand(expander, node->children[i]);
    node_measure(compiler, node);
    if (node->kind != NODE_CALL || compiler->failed)
        return node;
    const struct macro *macro = find_macro(expander, node);
    if (!macro)
        return node;
    check_call(compiler, node, macro);
    return instantiate(compiler, macro->body, node);
}

void expand_macros(struct compiler *compiler, struct program *program,
                   const struct policy_source *library)
{
    struct expander expander = {compiler, program, library};
    VEC_EACH (rule, &program->rules)
        if (!compiler->failed)
            rule->condition = expand(&expander, rule->condition);
    program_free(&expander.library);
}
