#include "policy-lang/openers.h"

#include "policy-lang/temporal/pins.h"
#include "policy-lang/temporal/trend.h"

static const struct node *pattern_on(const struct node *predicate, const char *record,
                                     const char *field)
{
    for (size_t i = 0; i < predicate->count; i++) {
        if (pattern_is_on(predicate->children[i], record, field))
            return predicate->children[i];
    }
    return NULL;
}

/* A tool call has none. */
static bool needs_effect(const struct node *predicate)
{
    const struct node *pattern = pattern_on(predicate, "input", "effect");
    const struct node *term = pattern && pattern->count ? pattern->children[0] : NULL;
    return term && term->kind == NODE_LITERAL && term->value.type == VALUE_STRING &&
           term->value.string.size;
}

/* A refusal is Weir's own word. */
static bool matches_hearsay(const struct node *predicate)
{
    return predicate_covers(predicate, schema_find_action(&builtin_schema, SPAN("tool:call"))) &&
           predicate->event.kind != EVENT_DENIED &&
           !pattern_on(predicate, "input", "self_reported") && !needs_effect(predicate);
}

static bool takes_exit_on_trust(const struct node *predicate)
{
    return span_is(predicate->value.entity.id, "shell:exec") &&
           (pattern_on(predicate, "output", "status") || pattern_on(predicate, "output", "ok")) &&
           !pattern_on(predicate, "output", "overrides");
}

static struct spans path_of(struct compiler *compiler, const char *record, const char *field)
{
    struct span *names = arena_new(compiler->arena, struct span, 2);
    names[0] = span_of(record);
    names[1] = span_of(field);
    return (struct spans){names, 2};
}

static struct node *reported_alike(struct compiler *compiler, struct place place)
{
    struct spans path = path_of(compiler, "input", "self_reported");
    return pin_pattern(compiler,
                       &(struct schema_pin){.root = PIN_CONTEXT, .field = path, .reference = path},
                       place);
}

static struct node *without_overrides(struct compiler *compiler, struct place place)
{
    struct node *none = node_new(compiler, NODE_LITERAL, place, NULL, 0);
    none->value = (struct value){VALUE_SET};
    struct node *pattern = NODE_OF(compiler, NODE_PATTERN, place, none);
    pattern->path = path_of(compiler, "output", "overrides");
    return pattern;
}

static void imply(struct compiler *compiler, struct node *predicate, struct node *pattern)
{
    struct node **all = arena_new(compiler->arena, struct node *, predicate->count + 1);
    for (size_t i = 0; i < predicate->count; i++)
        all[i] = predicate->children[i];
    pattern->is_implied = true;
    all[predicate->count++] = pattern;
    predicate->children = all;
}

static void narrow(struct compiler *compiler, struct node *predicate)
{
    if (matches_hearsay(predicate))
        imply(compiler, predicate, reported_alike(compiler, predicate->place));
    else if (takes_exit_on_trust(predicate))
        imply(compiler, predicate, without_overrides(compiler, predicate->place));
}

/* For a pattern that may help a request or hinder it. Narrowing it could then help one too. */
static void refuse_if_forgeable(struct compiler *compiler, const struct node *predicate)
{
    if (matches_hearsay(predicate))
        refuse(compiler, predicate->place,
               "any program in the sandbox can report a tool call that matches this, and that may "
               "help a request to pass\nadd `input.self_reported: false`, or to match such calls "
               "too, `input.self_reported: _`");
    else if (takes_exit_on_trust(predicate))
        refuse(compiler, predicate->place,
               "a variable such as MAKEFLAGS can decide how a command ends, and that may help a "
               "request to pass\nadd `output.overrides: []`, or to match such runs too, "
               "`output.overrides: _`");
}

/* `favour` is 1 where a true or greater value helps the request to pass, -1 where it helps to
 * refuse it, and 0 where that is not known. */
static void visit_temporal(struct compiler *compiler, struct node *node, const struct node *block,
                           int favour, bool is_past)
{
    if (node->kind != NODE_PREDICATE) {
        is_past |= is_past_operator(node);
        block = node->kind == NODE_EXISTS ? node : block;
        for (size_t i = 0; i < node->count; i++)
            visit_temporal(compiler, node->children[i], block,
                           favour * trend_of_child(node, i, block), is_past);
    } else if (is_past && favour > 0) {
        narrow(compiler, node);
    } else if (is_past && favour == 0) {
        refuse_if_forgeable(compiler, node);
    }
}

/* 1 for `true`, -1 for `false`, else 0. */
static int sign_of(const struct node *node)
{
    if (node->kind != NODE_LITERAL || node->value.type != VALUE_BOOL)
        return 0;
    return node->value.boolean ? 1 : -1;
}

static int trend_in_expression(const struct node *node, size_t index)
{
    switch (node->kind) {
    case NODE_AND:
    case NODE_OR:
        return 1;
    case NODE_NOT:
        return -1;
    case NODE_IF:
        return index ? 1 : sign_of(node->children[1]) ?: -sign_of(node->children[2]);
    default:
        return 0;
    }
}

static void visit_expression(struct compiler *compiler, struct node *node, int favour)
{
    if (node->kind == NODE_TEMPORAL) {
        visit_temporal(compiler, node, node, favour, false);
        return;
    }
    for (size_t i = 0; i < node->count; i++)
        visit_expression(compiler, node->children[i], favour * trend_in_expression(node, i));
}

void narrow_openers(struct compiler *compiler, struct rule *rule)
{
    if (compiler->schema == &builtin_schema && !compiler->standard)
        visit_expression(compiler, rule->condition, rule->about.forbid ? -1 : 1);
}
