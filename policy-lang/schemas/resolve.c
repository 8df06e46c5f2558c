/* From declarations to a schema: its entity types and actions, and their hierarchies. */
#include "policy-lang/schemas/lookup.h"
#include "policy-lang/schemas/types.h"

static int compare_types(const void *a, const void *b)
{
    return span_compare((*(const struct type *const *)a)->name,
                        (*(const struct type *const *)b)->name);
}

static struct type_list sorted_types(const struct type **types, size_t count)
{
    size_t kept = 0;
    qsort(types, count, sizeof *types, compare_types);
    for (size_t i = 0; i < count; i++)
        if (!kept || types[kept - 1] != types[i])
            types[kept++] = types[i];
    return (struct type_list){types, kept};
}

static struct declaration *find_entity(struct resolver *resolver, struct span space,
                                       const struct reference *reference)
{
    struct lookup lookup = lookup_of(space, reference->type);
    for (size_t i = 0; i < lookup.count; i++) {
        struct declaration *found =
            find_declaration(resolver, DECLARED_ENTITY, lookup.spaces[i], lookup.name);
        if (found)
            return found;
    }
    struct type_syntax name = {
        .place = reference->place, .name = reference->type, .meanings = MEANS_ENTITY};
    resolve_written_type(resolver, space, &name);
    refuse(resolver->compiler, name.place, "the type of actions cannot stand here");
    return NULL;
}

static struct type_list resolve_entity_types(struct resolver *resolver, struct span space,
                                             struct references *references)
{
    if (!references)
        return (struct type_list){0};
    if (references->resolved.items)
        return references->resolved;
    const struct type **types =
        arena_new(resolver->compiler->arena, const struct type *, references->count);
    for (size_t i = 0; i < references->count; i++) {
        const struct declaration *found = find_entity(resolver, space, &references->items[i]);
        if (!found)
            return (struct type_list){0};
        types[i] = found->entity;
    }
    return references->resolved = sorted_types(types, references->count);
}

static struct declaration *find_action(struct resolver *resolver, struct span space,
                                       const struct reference *reference)
{
    struct lookup lookup =
        lookup_of(space, reference->type.size ? reference->type : SPAN("Action"));
    for (size_t i = 0; i < lookup.count && span_is(lookup.name, "Action"); i++) {
        struct declaration *found =
            find_declaration(resolver, DECLARED_ACTION, lookup.spaces[i], reference->id);
        if (found)
            return found;
    }
    refuse(resolver->compiler, reference->place,
           "unknown action\ndeclare the group as an action: `action NAME;`");
    return NULL;
}

typedef VEC(const struct declaration *) ancestor_vec;

static void add_parents(struct resolver *resolver, const struct declaration *origin,
                        const struct declaration *child, ancestor_vec *ancestors)
{
    struct compiler *compiler = resolver->compiler;
    bool action = child->what == DECLARED_ACTION;
    for (size_t i = 0; child->parents && i < child->parents->count && !compiler->failed; i++) {
        const struct reference *reference = &child->parents->items[i];
        struct declaration *parent = action ? find_action(resolver, child->space, reference)
                                            : find_entity(resolver, child->space, reference);
        if (++resolver->memberships > MAX_SCHEMA_ENTRIES)
            refuse(compiler, origin->place,
                   "the hierarchies have more than %d memberships, indirect ones included\nmake "
                   "them flatter",
                   MAX_SCHEMA_ENTRIES);
        if (action && parent == origin)
            refuse(compiler, reference->place, "this puts an action in itself\nbreak the cycle");
        if (parent && parent->reached_from != origin) {
            parent->reached_from = origin;
            vec_push(ancestors, parent);
        }
    }
}

static ancestor_vec find_ancestors(struct resolver *resolver, const struct declaration *origin)
{
    ancestor_vec ancestors = {0};
    add_parents(resolver, origin, origin, &ancestors);
    for (size_t i = 0; i < ancestors.count; i++)
        add_parents(resolver, origin, ancestors.items[i], &ancestors);
    return ancestors;
}

static void complete_entity_type(struct resolver *resolver, const struct declaration *declaration)
{
    struct type *entity = declaration->entity;
    const struct type *shape = resolve_shape(resolver, declaration);
    entity->attributes = shape->attributes;
    entity->attribute_count = shape->attribute_count;
    entity->open = shape->open;
    entity->sorted = true;
    entity->ids = declaration->ids;
    if (declaration->tags)
        entity->tags = resolve_written_type(resolver, declaration->space, declaration->tags);

    cleanup_vec ancestor_vec ancestors = find_ancestors(resolver, declaration);
    const struct type **types =
        arena_new(resolver->compiler->arena, const struct type *, ancestors.count);
    for (size_t i = 0; i < ancestors.count; i++)
        types[i] = ancestors.items[i]->entity;
    entity->ancestors = sorted_types(types, ancestors.count);
}

static struct schema_action make_action(struct resolver *resolver,
                                        const struct declaration *declaration)
{
    struct schema_action action = {declaration->name, .type = declaration->entity};
    action.principals = resolve_entity_types(resolver, declaration->space, declaration->principals);
    action.resources = resolve_entity_types(resolver, declaration->space, declaration->resources);
    action.context = resolve_shape(resolver, declaration);

    cleanup_vec ancestor_vec ancestors = find_ancestors(resolver, declaration);
    struct value *groups = arena_new(resolver->compiler->arena, struct value, ancestors.count);
    for (size_t i = 0; i < ancestors.count; i++)
        groups[i] = value_entity(ancestors.items[i]->entity->name, ancestors.items[i]->name);
    if (ancestors.count)
        action.groups = value_set(groups, ancestors.count);
    return action;
}

/* An action type can be in the types of the groups of its actions. */
static void relate_action_types(struct resolver *resolver)
{
    const struct schema *schema = resolver->schema;
    typedef VEC(const struct type *) type_vec;
    const struct declaration *first = resolver->declarations.items; /* namespaces sort first */
    cleanup_free type_vec *groups = allocate(resolver->declarations.count * sizeof *groups);
    for (size_t i = 0; i < schema->action_count; i++) {
        const struct schema_action *action = &schema->actions[i];
        struct span space = namespace_of(action);
        type_vec *types =
            &groups[find_declaration(resolver, DECLARED_NAMESPACE, space, SPAN("")) - first];
        for (size_t j = 0; j < action->groups.set.count; j++)
            vec_push(types,
                     schema_find_entity_type(schema, action->groups.set.items[j].entity.type));
    }
    for (size_t i = 0; i < resolver->declarations.count; i++) {
        if (groups[i].count)
            first[i].entity->ancestors =
                sorted_types(keep_items(resolver->compiler->arena, &groups[i]), groups[i].count);
        free(groups[i].items);
    }
}

/* Entity types may name one another, so they all exist before any is filled in. */
static void name_entity_types(struct resolver *resolver)
{
    struct arena *arena = resolver->compiler->arena;
    cleanup_vec VEC(const struct type *) types = {0};
    VEC_EACH (declaration, &resolver->declarations) {
        bool action = declaration->what == DECLARED_ACTION;
        if (!action && declaration->what != DECLARED_ENTITY)
            continue;
        struct declaration *owner =
            action ? find_declaration(resolver, DECLARED_NAMESPACE, declaration->space, SPAN(""))
                   : declaration;
        if (!owner->entity) {
            owner->entity = arena_new(arena, struct type, 1);
            *owner->entity = (struct type){
                VALUE_ENTITY,
                qualified_name(arena, owner->space, action ? SPAN("Action") : owner->name),
                .of_actions = action};
            vec_push(&types, owner->entity);
        }
        declaration->entity = owner->entity;
    }
    resolver->schema->entity_types = sorted_types(keep_items(arena, &types), types.count);
}

static int compare_actions(const void *a, const void *b)
{
    const struct schema_action *left = a, *right = b;
    return span_compare(left->name, right->name) ?: compare_types(&left->type, &right->type);
}

void resolve_schema(struct resolver *resolver)
{
    static const struct type no_actions = {VALUE_ENTITY, {"Action", 6}, .of_actions = true};
    struct compiler *compiler = resolver->compiler;
    struct schema *schema = resolver->schema;
    sort_declarations(resolver);
    if (compiler->failed)
        return;
    name_entity_types(resolver);
    cleanup_vec VEC(struct schema_action) actions = {0};
    VEC_EACH (declaration, &resolver->declarations) {
        if (declaration->what == DECLARED_COMMON)
            resolve_written_type(resolver, declaration->space, declaration->type);
        else if (declaration->what == DECLARED_ENTITY)
            complete_entity_type(resolver, declaration);
        else if (declaration->what == DECLARED_ACTION)
            vec_push(&actions, make_action(resolver, declaration));
        if (compiler->failed)
            return;
    }
    resolver->actions = keep_items(compiler->arena, &actions);
    qsort(resolver->actions, actions.count, sizeof *actions.items, compare_actions);
    schema->actions = resolver->actions;
    schema->action_count = actions.count;
    schema->sorted = true;
    schema->action_type = actions.count ? schema->actions[0].type : &no_actions;
    schema->refusal_kind = -1;
    relate_action_types(resolver);
}
