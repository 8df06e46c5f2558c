/* Loads a policy: runs each pass over the rules, and indexes the result by action. */
#include <sys/param.h>

#include "common/embed.h"
#include "common/order.h"
#include "policy-lang/cedar/names.h"
#include "policy-lang/cedar/typecheck.h"
#include "policy-lang/compiled.h"
#include "policy-lang/files/mentions.h"
#include "policy-lang/literals.h"
#include "policy-lang/openers.h"

EMBED_FILE(bundled_macros, "policy-lang/data/macros.dw")

struct loader {
    struct compiler compiler;
    const struct policy_setting *setting;
    struct policy *policy;
    struct table known; /* each formula's index, by its digest */
};

struct policy_source policy_bundled_macros(void)
{
    return (struct policy_source){"(bundled macros)", bundled_macros()};
}

static void parse_sources(struct loader *loader, const struct policy_source *sources, size_t count)
{
    struct compiler *compiler = &loader->compiler;
    struct program *program = &loader->policy->program;
    for (size_t i = 0; i < count && !compiler->failed; i++)
        parse_source(compiler, source_keep(compiler, &sources[i]), program);
    const struct policy_source bundled = policy_bundled_macros();
    const struct policy_source *given = loader->setting->library;
    expand_macros(compiler, program,
                  (struct macro_library){source_keep(compiler, given ?: &bundled), !given});
}

static int order_by_id(const void *a, const void *b)
{
    const struct rule *left = *(const struct rule *const *)a,
                      *right = *(const struct rule *const *)b;
    return strcmp(left->about.id, right->about.id) ?: ORDER(left, right);
}

static void check_ids(struct compiler *compiler, const struct program *program)
{
    cleanup_vec VEC(const struct rule *) named = {0};
    VEC_EACH (rule, &program->rules)
        if (rule->about.named)
            vec_push(&named, rule);
    if (named.count > 1)
        qsort(named.items, named.count, sizeof *named.items, order_by_id);
    for (size_t i = 1; i < named.count; i++) {
        const struct policy_rule *first = &named.items[i - 1]->about;
        if (string_equal(first->id, named.items[i]->about.id))
            refuse(compiler, named.items[i]->place,
                   "the rule at %s:%d already has this id\ngive each rule its own", first->file,
                   first->line);
    }
}

/* Gives the formula a plan and tables: its own, or those of an earlier one that means the same. */
static void adopt_formula(struct loader *loader, struct formula *formula)
{
    struct policy *policy = loader->policy;
    struct cell key;
    _Static_assert(sizeof key == sizeof formula->digest, "a digest serves as a key");
    memcpy(&key, formula->digest, sizeof key);
    struct rows same = table_find(&loader->known, &key, (struct moment){0}, 0, 0);
    if (same.count) {
        const struct formula *earlier = policy->formulas.items[rows_at(same, 0)->request].formula;
        formula->plan = earlier->plan;
        formula->index = earlier->index;
        formula->first_table = earlier->first_table;
        formula->table_count = earlier->table_count;
        return;
    }
    formula->index = policy->formulas.count;
    table_add(&loader->known, &(struct row){.request = (int64_t)formula->index}, &key);
    plan_formula(&policy->arena, formula, &policy->tables);

    cleanup_buffer struct buffer hex = {0};
    text_add_hex(&hex, formula->digest, sizeof formula->digest);
    vec_push(
        &policy->formulas,
        (struct keyed_formula){formula, {arena_span(&policy->arena, buffer_span(&hex)), hex.size}});
}

static void note_naming(struct policy *policy, const struct rule *rule, const struct value *value)
{
    for (size_t i = 0; value->type == VALUE_SET && i < value->set.count; i++)
        note_naming(policy, rule, &value->set.items[i]);
    int action = schema_find_action_entity(policy->schema, value);
    if (action >= 0 && !policy->actions[action].first_naming)
        policy->actions[action].first_naming = rule;
}

/* Compiles the rule's formulas, and notes the actions that it names and how time affects it. */
static void survey(struct loader *loader, struct rule *rule, struct node *node)
{
    if (node->kind == NODE_LITERAL ||
        (node->kind == NODE_PREDICATE && node->event.action != ANY_ACTION))
        note_naming(loader->policy, rule, &node->value);
    if (node->kind == NODE_ATTRIBUTE && span_is(node->name, "system"))
        rule->patience = MAX(rule->patience, loader->policy->schema->max_window);
    for (size_t i = 0; i < node->count && !loader->compiler.failed; i++)
        survey(loader, rule, node->children[i]);
    if (node->kind != NODE_TEMPORAL || loader->compiler.failed)
        return;
    node->formula = formula_resolve(&loader->compiler, node->children[0]);
    if (!loader->compiler.failed)
        adopt_formula(loader, node->formula);
    rule->patience = MAX(rule->patience, node->formula->horizon + 1);
}

static void compile_rule(struct loader *loader, struct rule *rule, bool *applies)
{
    struct compiler *compiler = &loader->compiler;
    resolve_names(compiler, rule->condition);
    if (!compiler->failed)
        narrow_openers(compiler, rule);
    if (!compiler->failed)
        survey(loader, rule, rule->condition);
    if (!compiler->failed)
        typecheck_rule(compiler, rule, applies);
    for (size_t i = 0; i < compiler->schema->action_count; i++)
        if (applies[i] && rule_reaches(rule, &compiler->schema->actions[i]))
            vec_push(&loader->policy->actions[i].rules, rule);
}

struct policy *policy_load_for(const struct policy_setting *setting,
                               const struct policy_source *sources, size_t count, struct error *err)
{
    const struct schema *schema = setting->schema;
    const struct literal_check *check = setting->check;
    struct policy *policy = allocate(sizeof *policy);
    policy->arena.may_be_huge = true;
    policy->schema = schema;
    policy->standard = setting->standard;
    policy->actions = arena_new(&policy->arena, struct action_index, schema->action_count);
    struct loader loader = {{&policy->arena, schema, err}, setting, policy, {.shape.key_count = 1}};
    loader.compiler.standard = setting->standard;
    loader.compiler.lax = setting->validation == DO_NOT_VALIDATE;

    parse_sources(&loader, sources, count);
    if (!loader.compiler.failed && !setting->standard)
        check_ids(&loader.compiler, &policy->program);
    VEC_EACH (rule, &policy->program.rules)
        if (check && !loader.compiler.failed)
            check_literals(&loader.compiler, check, rule->condition);
    bool *applies = arena_new(&policy->arena, bool, schema->action_count);
    VEC_EACH (rule, &policy->program.rules)
        if (!loader.compiler.failed)
            compile_rule(&loader, rule, applies);
    VEC_EACH (rule, &policy->program.rules)
        if (setting->standard && setting->validation == VALIDATE && policy->formulas.count)
            check_dogwood_rule(&loader.compiler, rule);
    table_clear(&loader.known);
    if (loader.compiler.failed) {
        policy_free(policy);
        return NULL;
    }
    VEC_EACH (rule, &policy->program.rules)
        policy->asks |= rule->about.ask;
    policy_build_indexes(policy);
    policy_find_mentions(policy);
    return policy;
}

void policy_free(struct policy *policy)
{
    if (!policy)
        return;
    for (size_t i = 0; i < policy->schema->action_count; i++) {
        free(policy->actions[i].rules.items);
        free(policy->actions[i].paths.all.items);
    }
    program_free(&policy->program);
    free(policy->formulas.items);
    free(policy->tables.items);
    arena_free(&policy->arena);
    free(policy);
}

const struct policy_rule *policy_rule_naming(const struct policy *policy, const char *action)
{
    int index = schema_find_action(policy->schema, span_of(action));
    const struct rule *rule = index < 0 ? NULL : policy->actions[index].first_naming;
    return rule ? &rule->about : NULL;
}
