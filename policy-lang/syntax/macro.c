/* Replaces each macro call with a copy of the macro's body. Bodies call no macros, so it ends. */
#include "policy-lang/syntax/syntax.h"

struct expander {
    struct compiler *compiler;
    const struct program *program;
    struct macro_library source;
    struct program library;
};

/* Of the bundled macros, those that Dogwood has too. */
static bool is_standard_macro(struct span name)
{
    return span_is(name, "count_within") || span_is(name, "sum_within") ||
           span_is(name, "count_distinct_within") || span_is(name, "bind");
}

static void check_name(struct compiler *compiler, struct place name)
{
    static const char *const reserved[] = {
        "decimal", "datetime", "duration", "ip",       "let",   "in",   "where", "for", "sum",
        "count",   "tp",       "formerly", "previous", "since", "true", "false", NULL};
    if (span_is_among(name.text, reserved))
        refuse(compiler, name, "`%.*s` is a reserved word\ngive the macro another name",
               SPAN_ARG(name.text));
}

static void check_cedar_body(struct compiler *compiler, const struct node *node)
{
    if (node->kind == NODE_TEMPORAL)
        refuse(compiler, node->place,
               "a Cedar macro cannot hold a temporal block\npass the block in as an argument");
    for (size_t i = 0; i < node->count; i++)
        check_cedar_body(compiler, node->children[i]);
}

static bool may_be_condition(const struct node *node)
{
    return (node->kind >= NODE_FORMERLY && node->kind <= NODE_PREDICATE) ||
           node->kind == NODE_AND || node->kind == NODE_NOT || node->kind == NODE_COMPARE ||
           node->kind == NODE_PARAMETER || node->kind == NODE_REFINE;
}

/* Resolving a formula checks this too, but never sees a macro that is not called. */
static void check_temporal_body(struct compiler *compiler, const struct node *node, bool condition)
{
    if (condition && !may_be_condition(node))
        refuse(compiler, node->place,
               "expected a condition\na temporal macro's body is a condition, a count or a sum");
    bool all = node->kind == NODE_AND || node->kind == NODE_NOT;
    bool past = is_past_operator(node);
    bool scope = node->kind == NODE_EXISTS || node->kind == NODE_COUNT || node->kind == NODE_SUM;
    for (size_t i = 0; i < node->count; i++)
        check_temporal_body(compiler, node->children[i],
                            all || (past && i) || (scope && i + 1 == node->count));
}

static void check_definitions(struct compiler *compiler, const struct program *program)
{
    VEC_EACH (macro, &program->macros) {
        const struct node *body = macro->body;
        if (compiler->standard)
            check_name(compiler, macro->name);
        if (macro->temporal)
            check_temporal_body(compiler, body, body->kind != NODE_COUNT && body->kind != NODE_SUM);
        else if (compiler->standard)
            check_cedar_body(compiler, body);
    }
}

static void load_library(struct expander *expander)
{
    struct compiler *compiler = expander->compiler;
    struct program *library = &expander->library;
    parse_source(compiler, expander->source.text, library);
    if (!expander->source.bundled)
        check_definitions(compiler, library);
    for (size_t i = library->macros.count; i-- > 0;)
        if (expander->source.bundled && compiler->standard &&
            !is_standard_macro(library->macros.items[i].name.text))
            vec_remove(&library->macros, &library->macros.items[i]);
}

static const struct macro *find_in(const struct program *program, const struct node *call)
{
    const struct macro *found = NULL;
    VEC_EACH (macro, &program->macros)
        if (span_equal(macro->name.text, call->name) &&
            (!found || macro->name.source == call->place.source))
            found = macro;
    return found;
}

/* All are parsed only for a call that fits none, so that the error can name the nearest. */
static void load_bundled(struct expander *expander, const struct node *call)
{
    struct compiler *compiler = expander->compiler;
    struct program *library = &expander->library;
    if (!compiler->standard || is_standard_macro(call->name))
        parse_macro_named(compiler, expander->source.text, call->name, call->temporal, library);
    if (find_in(library, call))
        return;
    library->macros.count = 0;
    load_library(expander);
}

static const struct macro *find_macro(struct expander *expander, const struct node *call)
{
    const struct macro *macro = find_in(expander->program, call);
    if (macro)
        return macro;
    if (expander->source.bundled && !find_in(&expander->library, call))
        load_bundled(expander, call);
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

/* Later passes read each copy of a long text, so it counts as several parts. */
static size_t text_parts(const struct node *node)
{
    enum {
        BYTES_PER_PART = 64
    };
    size_t bytes = node->name.size;
    if (node->kind == NODE_LITERAL && node->value.type == VALUE_STRING)
        bytes += node->value.string.size;
    if (node->kind == NODE_LITERAL && node->value.type == VALUE_ENTITY)
        bytes += node->value.entity.type.size + node->value.entity.id.size;
    if (node->kind != NODE_LIKE && node->kind != NODE_HAS && node->kind != NODE_PATTERN)
        return bytes / BYTES_PER_PART;
    for (size_t i = 0; i < node->glob.count; i++)
        bytes += sizeof(struct span) + node->glob.items[i].size;
    for (size_t i = 0; i < node->path.count; i++)
        bytes += node->path.items[i].size + 1;
    return bytes / BYTES_PER_PART;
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
    compiler->node_count += text_parts(node);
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
    struct node *result = instantiate(compiler, macro->body, node);
    if (macro->temporal && macro->body->kind == NODE_PARAMETER && !may_be_condition(result))
        refuse(compiler, node->place, "`%.*s` stands for a condition, so it needs one as well",
               SPAN_ARG(node->name));
    return result;
}

void expand_macros(struct compiler *compiler, struct program *program, struct macro_library library)
{
    struct expander expander = {compiler, program, library};
    if (!compiler->failed)
        check_definitions(compiler, program);
    if (!compiler->failed && !library.bundled)
        load_library(&expander);
    VEC_EACH (rule, &program->rules)
        if (!compiler->failed)
            rule->condition = expand(&expander, rule->condition);
    program_free(&expander.library);
}
