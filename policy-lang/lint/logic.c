/* A search through the ways in which `&&`, `||` and `if` can be satisfied. What is left are tests,
 * mostly of one subject, such as `context.input.host`, against literals. */
#include "policy-lang/lint/logic.h"

#include <sys/param.h>

#include "policy-lang/cedar/function.h"
#include "policy-lang/temporal/formula.h"

/* No literal or pattern has this byte, so only a wildcard matches it. */
#define UNWRITTEN "\xff"

enum {
    STEPS_PER_QUESTION = 200000,
    STEPS_PER_EXAMPLE = 20000,
    MOST_CHOICES = 32, /* of values, in one example */
    MAX_DEPTH = 4000,  /* bounds the stack */
};

/* That a test has a value, or that a subject has. */
struct fact {
    const struct node *subject; /* NULL if the test has none */
    const struct node *test;
    bool holds;
    const struct value *value; /* in place of a test */
    const struct fact *earlier;
};

struct question {
    const struct logic *logic;
    size_t action;
    struct arena arena;
    int64_t work;
    int depth;
    const struct objections *objections; /* that are yet to be raised, or NULL */
    bool gave_up;
};

struct example {
    struct question *question;
    const struct fact *facts;
    int choices;
};

static bool same_details(const struct node *a, const struct node *b)
{
    switch (a->kind) {
    case NODE_LITERAL:
        return value_compare(&a->value, &b->value) == 0;
    case NODE_COMPARE:
        return a->comparison == b->comparison;
    case NODE_FUNCTION:
        return a->function == b->function;
    case NODE_HAS:
        return paths_equal(a->path, b->path);
    case NODE_LIKE:
        return paths_equal(a->glob, b->glob);
    default:
        return span_equal(a->name, b->name);
    }
}

static bool same_tree(struct question *question, const struct node *a, const struct node *b)
{
    question->work--;
    if (!a || !b || a->kind != b->kind || a->count != b->count || !same_details(a, b))
        return false;
    if (a->kind == NODE_TEMPORAL)
        return a->formula->index == b->formula->index;
    for (size_t i = 0; i < a->count; i++)
        if (!same_tree(question, a->children[i], b->children[i]))
            return false;
    return true;
}

static bool calls(const struct node *test, const char *prefix)
{
    return test->kind == NODE_FUNCTION && starts_with(test->function->name, prefix);
}

/* The operand whose value alone settles the test. */
static const struct node *subject_of(const struct logic *logic, const struct node *test)
{
    bool is_closed = test->kind == NODE_COMPARE || test->kind == NODE_LIKE ||
                     calls(test, "contains") || (test->kind == NODE_IS && test->count == 1) ||
                     (test->kind == NODE_IN &&
                      (!logic->has_hierarchies || test->children[0]->kind == NODE_ACTION));
    const struct node *subject = NULL;
    for (size_t i = 0; is_closed && i < test->count; i++) {
        if (test->children[i]->kind == NODE_LITERAL)
            continue;
        if (subject)
            return NULL;
        subject = test->children[i];
    }
    return subject;
}

static const struct value *literal_of(const struct fact *fact)
{
    return &fact->test->children[fact->test->children[0] == fact->subject]->value;
}

/* Whether its test gives `result` for that value of its subject, and does not fail. */
static bool test_gives(struct question *question, const struct fact *fact,
                       const struct value *value, bool result)
{
    struct node literal = {NODE_LITERAL, .value = *value}, test = *fact->test, *operands[2];
    for (size_t i = 0; i < test.count; i++)
        operands[i] = test.children[i] == fact->subject ? &literal : test.children[i];
    test.children = operands;
    struct evaluation evaluation = {question->logic->schema, &(struct event){0}, &question->arena,
                                    question->work};
    bool holds = evaluate_condition(&evaluation, &test);
    question->work = evaluation.work;
    return !evaluation.fault && holds == result;
}

static bool is_refuted_by(struct question *question, const struct fact *fact,
                          const struct value *value)
{
    return test_gives(question, fact, value, !fact->holds);
}

/* If such a test holds for the least value that passes another, it holds whenever that does. */
static bool is_monotone(const struct fact *fact)
{
    return fact->test->kind == NODE_LIKE ||
           (calls(fact->test, "contains") && fact->test->children[0] == fact->subject);
}

/* For a monotone test. Any text is in `text`. */
static struct value least_to_pass(const struct fact *fact, struct buffer *text)
{
    if (calls(fact->test, "containsA"))
        return *literal_of(fact);
    if (fact->test->kind == NODE_FUNCTION)
        return (struct value){VALUE_SET, .set = {literal_of(fact), 1}};
    VEC_EACH (part, &fact->test->glob)
        buffer_printf(text, "%s%.*s", part == fact->test->glob.items ? "" : UNWRITTEN,
                      SPAN_ARG(*part));
    return value_string(buffer_span(text));
}

static bool entails(struct question *question, const struct fact *held, const struct fact *failed)
{
    if (!held->holds || failed->holds || !is_monotone(held) || !is_monotone(failed) ||
        calls(held->test, "containsAny"))
        return false;
    cleanup_buffer struct buffer text = {0};
    struct value least = least_to_pass(held, &text);
    return (held->test->kind != NODE_LIKE || failed->test->kind == NODE_LIKE) &&
           is_refuted_by(question, failed, &least);
}

struct range {
    __int128 least;
    __int128 most;
};

static struct range range_of(const struct fact *fact)
{
    struct range range = {INT64_MIN, INT64_MAX};
    if (fact->test->kind != NODE_COMPARE || literal_of(fact)->type != VALUE_LONG)
        return range;
    unsigned orders = fact->holds ? fact->test->comparison : ~fact->test->comparison;
    bool is_left = fact->test->children[0] == fact->subject, strict = !(orders & EQUAL);
    if (!(orders & (is_left ? LESS : GREATER)))
        range.least = (__int128)literal_of(fact)->number + strict;
    if (!(orders & (is_left ? GREATER : LESS)))
        range.most = (__int128)literal_of(fact)->number - strict;
    return range;
}

static bool conflict(struct question *question, const struct fact *a, const struct fact *b)
{
    if (!same_tree(question, a->subject, b->subject))
        return a->holds != b->holds && same_tree(question, a->test, b->test);
    if (a->value && b->value)
        return value_compare(a->value, b->value) != 0;
    if (a->value || b->value)
        return is_refuted_by(question, a->value ? b : a, a->value ?: b->value);
    struct range one = range_of(a), other = range_of(b);
    return MAX(one.least, other.least) > MIN(one.most, other.most) ||
           (a->holds != b->holds && same_tree(question, a->test, b->test)) ||
           entails(question, a, b) || entails(question, b, a);
}

static bool is_consistent(struct question *question, const struct fact *fact)
{
    for (const struct fact *other = fact->earlier; other; other = other->earlier)
        if (conflict(question, fact, other))
            return false;
    return true;
}

static const struct value *choose(struct example *example, const struct node *subject,
                                  struct value value)
{
    struct question *question = example->question;
    for (const struct fact *fact = example->facts; fact; fact = fact->earlier)
        if (same_tree(question, fact->subject, subject) &&
            !test_gives(question, fact, &value, fact->holds))
            return NULL;
    if (value.type == VALUE_STRING)
        value.string.data = arena_span(&question->arena, value.string);
    struct fact chosen = {subject, .value = arena_copy(&question->arena, &value, 1, sizeof value),
                          .earlier = example->facts};
    example->facts = arena_copy(&question->arena, &chosen, 1, sizeof chosen);
    return chosen.value;
}

const struct value *example_value(struct example *example, const struct node *subject,
                                  enum value_type type)
{
    struct question *question = example->question;
    if (example->choices > MOST_CHOICES)
        return NULL;
    for (const struct fact *fact = example->facts; fact; fact = fact->earlier)
        if (fact->value && same_tree(question, fact->subject, subject))
            return fact->value;
    example->choices++;
    struct value spare = {type};
    if (type == VALUE_STRING)
        spare = value_string(SPAN(UNWRITTEN));
    else if (type == VALUE_ENTITY)
        spare = value_entity(SPAN(UNWRITTEN), SPAN(UNWRITTEN));
    else if (type == VALUE_LONG)
        spare = value_long(INT64_MAX);
    else if (type != VALUE_SET)
        return NULL;
    const struct value *chosen = choose(example, subject, spare);
    for (const struct fact *fact = example->facts; fact && !chosen; fact = fact->earlier) {
        if (!same_tree(question, fact->subject, subject))
            continue;
        cleanup_buffer struct buffer text = {0};
        if (fact->holds && is_monotone(fact))
            chosen = choose(example, subject, least_to_pass(fact, &text));
        else if (range_of(fact).most >= INT64_MIN && type == VALUE_LONG)
            chosen = choose(example, subject, value_long(range_of(fact).most));
    }
    return chosen;
}

static bool may_hold(struct question *question, const struct claim *claims,
                     const struct fact *facts);

__attribute__((nonnull(3))) static bool
may_have_value(struct question *question, const struct node *subject, const struct value *value,
               const struct claim *claims, const struct fact *facts)
{
    facts = &(struct fact){subject, .value = value, .earlier = facts};
    if (!is_consistent(question, facts))
        return false;
    const struct tool_lore *lore = question->logic->lore;
    struct value input = {0};
    if (lore && value->type == VALUE_STRING && node_input_field(subject).size)
        input =
            lore->describe(lore->context, question->logic->schema->actions[question->action].name,
                           subject->name, value->string, &question->arena);
    for (size_t i = 0; input.type == VALUE_RECORD && i < input.record.count; i++) {
        const struct field *field = &input.record.fields[i];
        struct node *sibling = arena_new(&question->arena, struct node, 1);
        struct fact *fact = arena_new(&question->arena, struct fact, 1);
        *sibling = *subject;
        sibling->name = field->name;
        *fact = (struct fact){sibling, .value = &field->value, .earlier = facts};
        if (!is_consistent(question, facts = fact))
            return false;
    }
    return may_hold(question, claims, facts);
}

static bool test_may_hold(struct question *question, const struct claim *claim,
                          const struct fact *facts)
{
    const struct node *test = claim->condition;
    const struct fact fact = {subject_of(question->logic, test), test, claim->holds,
                              .earlier = facts};
    if (!is_consistent(question, &fact))
        return false;
    if (fact.subject && test->kind == NODE_COMPARE &&
        test->comparison == (claim->holds ? EQUAL : NOT_EQUAL))
        return may_have_value(question, fact.subject, literal_of(&fact), claim->next, facts);
    bool is_choice = fact.subject && claim->holds && test->kind == NODE_FUNCTION &&
                     string_equal(test->function->name, "contains") &&
                     test->children[0]->kind == NODE_LITERAL &&
                     literal_of(&fact)->type == VALUE_SET;
    if (!is_choice)
        return may_hold(question, claim->next, &fact);
    VEC_EACH (member, &literal_of(&fact)->set)
        if (may_have_value(question, fact.subject, member, claim->next, facts))
            return true;
    return false;
}

static bool chain_may_hold(struct question *question, const struct claim *claim,
                           const struct fact *facts)
{
    const struct node *chain = claim->condition;
    if ((chain->kind == NODE_AND) == claim->holds) {
        struct claim rest = {chain, claim->holds, claim->next, claim->from + 1};
        if (claim->from == chain->count)
            return may_hold(question, claim->next, facts);
        return may_hold(question,
                        &(struct claim){chain->children[claim->from], claim->holds, &rest}, facts);
    }
    for (size_t i = 0; i < chain->count; i++)
        if (may_hold(question, &(struct claim){chain->children[i], claim->holds, claim->next},
                     facts))
            return true;
    return false;
}

static bool branch_may_hold(struct question *question, const struct claim *claim, bool test,
                            const struct fact *facts)
{
    struct node *const *parts = claim->condition->children;
    struct claim branch = {parts[test ? 1 : 2], claim->holds, claim->next};
    return may_hold(question, &(struct claim){parts[0], test, &branch}, facts);
}

static bool first_may_hold(struct question *question, const struct claim *claim,
                           const struct fact *facts)
{
    const struct node *node = claim->condition;
    switch (node->kind) {
    case NODE_LITERAL:
        return node->value.boolean == claim->holds && may_hold(question, claim->next, facts);
    case NODE_NOT:
        return may_hold(question, &(struct claim){node->children[0], !claim->holds, claim->next},
                        facts);
    case NODE_AND:
    case NODE_OR:
        return chain_may_hold(question, claim, facts);
    case NODE_IF:
        return branch_may_hold(question, claim, true, facts) ||
               branch_may_hold(question, claim, false, facts);
    default:
        return test_may_hold(question, claim, facts);
    }
}

static bool meets_objections(struct question *question, const struct fact *facts)
{
    const struct objections *objections = take_pointer(&question->objections);
    struct example example = {question, facts};
    const struct claim *raised =
        objections->raise(objections, &example, &question->arena, &question->work);
    bool result = may_hold(question, raised, example.facts);
    question->objections = objections;
    return result;
}

static bool may_hold(struct question *question, const struct claim *claims,
                     const struct fact *facts)
{
    if (!claims)
        return !question->objections || meets_objections(question, facts);
    if (--question->work < 0 || question->depth == MAX_DEPTH)
        return question->gave_up = true;
    question->depth++;
    bool result = first_may_hold(question, claims, facts);
    question->depth--;
    return result;
}

static bool ask(struct logic *logic, size_t action, const struct claim *claims,
                const struct objections *objections)
{
    int64_t allowance = MIN(logic->work, objections ? STEPS_PER_EXAMPLE : STEPS_PER_QUESTION);
    struct question question = {logic, action, .work = allowance, .objections = objections};
    struct value entity = {0};
    if (action != ANY_ACTION)
        entity = schema_action_entity(&logic->schema->actions[action]);
    struct fact known = {&(struct node){NODE_ACTION}, .value = &entity};
    bool result = may_hold(&question, claims, action == ANY_ACTION ? NULL : &known);
    logic->work -= allowance - question.work;
    arena_free(&question.arena);
    return result && !(objections && (question.gave_up || question.work < 0));
}

bool claims_may_hold(struct logic *logic, size_t action, const struct claim *claims)
{
    return ask(logic, action, claims, NULL);
}

bool claims_have_example(struct logic *logic, size_t action, const struct claim *claims,
                         const struct objections *objections)
{
    return ask(logic, action, claims, objections);
}
