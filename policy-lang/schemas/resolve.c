/* From declarations to a schema: finds what each name means, and follows the hierarchies. */
#include <sys/param.h>

#include "common/order.h"
#include "policy-lang/schemas/declarations.h"

enum {
    MAX_NAMESPACE_BYTES = 256 /* every name in it is compared and stored with it */
};

static int compare_declarations(const void *a, const void *b)
{
    const struct declaration *left = a, *right = b;
    return (int)left->what - (int)right->what
               ?: span_compare(left->name, right->name) ?: span_compare(left->space, right->space);
}

static struct declaration *find(const struct resolver *resolver, enum declared what,
                                struct span space, struct span name)
{
    struct declaration key = {.what = what, .space = space, .name = name};
    return bsearch(&key, resolver->declarations.items, resolver->declarations.count, sizeof key,
                   compare_declarations);
}

static struct span qualify(struct arena *arena, struct span space, struct span name)
{
    return span_of(
        arena_printf(arena, "%.*s%s%.*s", SPAN_ARG(space), space.size ? "::" : "", SPAN_ARG(name)));
}

/* A name as it is used, and the namespaces to look for it in, in order. */
struct lookup {
    struct span name;
    struct span spaces[2];
    size_t count;
};

static struct lookup lookup_of(struct span space, struct span path)
{
    const char *colon = memrchr(path.data, ':', path.size);
    if (!colon)
        return (struct lookup){path, {space, SPAN("")}, space.size ? 2 : 1};
    size_t size = colon - path.data;
    return (struct lookup){span_after(path, size + 1), {{path.data, size - 1}}, 1};
}

static void refuse_reserved(struct compiler *compiler, struct place place, struct span name)
{
    refuse(compiler, place, "`%.*s` is reserved\nchoose another name", SPAN_ARG(name));
}

static void check_namespace(struct compiler *compiler, const struct declaration *space)
{
    if (space->space.size > MAX_NAMESPACE_BYTES)
        refuse(compiler, space->place, "this namespace is longer than %d bytes",
               MAX_NAMESPACE_BYTES);
    for (struct span rest = space->space, part; rest.size;) {
        span_cut(&rest, ':', &part);
        if (is_reserved_word(part))
            refuse_reserved(compiler, space->place, part);
    }
}

static void check_type_name(struct compiler *compiler, const struct declaration *type)
{
    static const char *const reserved[] = {"Bool",   "Boolean", "Entity", "Extension", "Long",
                                           "Record", "Set",     "String", NULL};
    if (span_is(type->name, "__cedar") ||
        (type->what == DECLARED_ENTITY && span_is(type->name, "Action")) ||
        (type->what == DECLARED_COMMON && span_is_among(type->name, reserved)))
        refuse_reserved(compiler, type->place, type->name);
}

static bool shadows(const struct resolver *resolver, const struct declaration *declaration)
{
    struct span name = declaration->name;
    if (declaration->what == DECLARED_NAMESPACE || !declaration->space.size)
        return false;
    if (declaration->what == DECLARED_ACTION)
        return find(resolver, DECLARED_ACTION, SPAN(""), name);
    return find(resolver, DECLARED_COMMON, SPAN(""), name) ||
           find(resolver, DECLARED_ENTITY, SPAN(""), name);
}

static void sort_declarations(struct resolver *resolver)
{
    struct compiler *compiler = resolver->compiler;
    declaration_vec *all = &resolver->declarations;
    bool has_empty_namespace = false;
    VEC_EACH (declaration, all) {
        if (declaration->what == DECLARED_NAMESPACE) {
            check_namespace(compiler, declaration);
            has_empty_namespace |= !declaration->space.size;
        } else if (declaration->what != DECLARED_ACTION) {
            check_type_name(compiler, declaration);
        }
    }
    if (compiler->failed)
        return;
    if (!has_empty_namespace)
        vec_push(all, (struct declaration){DECLARED_NAMESPACE, .space = SPAN("")});
    qsort(all->items, all->count, sizeof *all->items, compare_declarations);
    for (size_t i = 1; i < all->count; i++) {
        const struct declaration *a = &all->items[i - 1], *b = &all->items[i];
        if (!compare_declarations(a, b))
            refuse(compiler, a->place.text.data > b->place.text.data ? a->place : b->place,
                   "this is declared twice\nmerge the two, or rename one");
        if (shadows(resolver, b))
            refuse(compiler, b->place,
                   "this hides a declaration of the same name outside any namespace\nrename one");
    }
}

/* Types. */

static const struct {
    const char *name;
    const struct type *type;
} built_in_types[] = {
    {"Bool", &type_bool},         {"Long", &type_long},       {"String", &type_string},
    {"ipaddr", &type_ip},         {"decimal", &type_decimal}, {"datetime", &type_datetime},
    {"duration", &type_duration},
};

static const struct measured_type unresolved = {&type_any, 1, 1};

static struct measured_type resolve_type(struct resolver *resolver, struct span space,
                                         struct type_syntax *syntax, int depth);

static const char *advice_for_type(struct resolver *resolver, const struct type_syntax *syntax,
                                   struct span name)
{
    struct arena *arena = resolver->compiler->arena;
    struct suggestion suggestion = {name};
    if (span_is(name, "Boolean"))
        return "did you mean `Bool`?";
    for (size_t i = 0; syntax->meanings & MEANS_BUILT_IN && i < COUNT_OF(built_in_types); i++)
        suggestion_offer(&suggestion, span_of(built_in_types[i].name));
    VEC_EACH (other, &resolver->declarations) {
        if (other->what != DECLARED_COMMON && other->what != DECLARED_ENTITY)
            continue;
        bool common = other->what == DECLARED_COMMON;
        if (!span_equal(other->name, name))
            suggestion_offer(&suggestion, other->name);
        else if (syntax->meanings & (common ? MEANS_COMMON : MEANS_ENTITY))
            return arena_printf(arena, "did you mean `%s`?",
                                qualify(arena, other->space, name).data);
        else
            return common ? "that is a common type, which cannot stand here"
                          : "for an entity type, write {\"type\": \"Entity\", \"name\": ...}";
    }
    return did_you_mean(resolver->compiler, &suggestion, "declare it in the Cedar schema");
}

static const struct type *find_entity_type(const struct resolver *resolver, struct span space,
                                           struct span name)
{
    const struct declaration *found = span_is(name, "Action")
                                          ? find(resolver, DECLARED_NAMESPACE, space, SPAN(""))
                                          : find(resolver, DECLARED_ENTITY, space, name);
    return found ? found->entity : NULL;
}

static struct measured_type resolve_name(struct resolver *resolver, struct span space,
                                         const struct type_syntax *syntax, int depth)
{
    struct lookup lookup = lookup_of(space, syntax->name);
    for (size_t i = 0; i < lookup.count; i++) {
        struct declaration *common = find(resolver, DECLARED_COMMON, lookup.spaces[i], lookup.name);
        if (common && syntax->meanings & MEANS_COMMON) {
            if (common->type->resolving) {
                refuse(resolver->compiler, syntax->place,
                       "`%.*s` is defined in terms of itself\nonly an entity type can be",
                       SPAN_ARG(syntax->name));
                return unresolved;
            }
            struct measured_type named =
                resolve_type(resolver, common->space, common->type, depth + 1);
            named.height++;
            return named;
        }
        const struct type *entity = find_entity_type(resolver, lookup.spaces[i], lookup.name);
        if (entity && syntax->meanings & MEANS_ENTITY)
            return (struct measured_type){entity, 1, 1};
    }
    struct span last = lookup.spaces[lookup.count - 1];
    if (syntax->meanings & MEANS_BUILT_IN && (!last.size || span_is(last, "__cedar")))
        for (size_t i = 0; i < COUNT_OF(built_in_types); i++)
            if (span_is(lookup.name, built_in_types[i].name))
                return (struct measured_type){built_in_types[i].type, 1, 1};
    if (!resolver->compiler->failed)
        refuse(resolver->compiler, syntax->place, "unknown %stype `%.*s`\n%s",
               syntax->meanings == MEANS_ENTITY ? "entity " : "", SPAN_ARG(syntax->name),
               advice_for_type(resolver, syntax, lookup.name));
    return unresolved;
}

static int compare_attributes(const void *a, const void *b)
{
    const struct attribute_syntax *left = a, *right = b;
    const char *first = left->type->place.text.data, *second = right->type->place.text.data;
    return span_compare(left->name, right->name) ?: ORDER(first, second);
}

/* As in Cedar, the last of two attributes with one name counts. */
static struct measured_type resolve_record(struct resolver *resolver, struct span space,
                                           struct type_syntax *syntax, int depth)
{
    struct arena *arena = resolver->compiler->arena;
    struct attribute *attributes = arena_new(arena, struct attribute, syntax->attribute_count);
    struct type *record = arena_new(arena, struct type, 1);
    struct measured_type whole = {record, 1, 1};
    size_t count = 0;
    qsort(syntax->attributes, syntax->attribute_count, sizeof *syntax->attributes,
          compare_attributes);
    for (size_t i = 0; i < syntax->attribute_count; i++) {
        const struct attribute_syntax *attribute = &syntax->attributes[i];
        struct measured_type part = resolve_type(resolver, space, attribute->type, depth + 1);
        count -= count && span_equal(attributes[count - 1].name, attribute->name);
        attributes[count++] =
            (struct attribute){attribute->name, part.type, .optional = attribute->optional};
        whole.height = MAX(whole.height, part.height + 1);
        whole.parts += part.parts;
    }
    *record = (struct type){VALUE_RECORD, .attributes = attributes, .attribute_count = count,
                            .open = syntax->open, .sorted = true};
    return whole;
}

static struct measured_type resolve_type(struct resolver *resolver, struct span space,
                                         struct type_syntax *syntax, int depth)
{
    struct compiler *compiler = resolver->compiler;
    if (compiler->failed)
        return unresolved;
    struct measured_type *type = &syntax->resolved;
    if (!type->type && depth < MAX_NESTING) {
        syntax->resolving = true;
        if (syntax->kind == VALUE_RECORD) {
            *type = resolve_record(resolver, space, syntax, depth);
        } else if (syntax->kind == VALUE_SET) {
            struct measured_type element =
                resolve_type(resolver, space, syntax->element, depth + 1);
            *type = (struct measured_type){type_set_of(compiler->arena, element.type),
                                           element.height + 1, element.parts + 1};
        } else {
            *type = resolve_name(resolver, space, syntax, depth);
        }
        syntax->resolving = false;
    }
    if (!type->type || depth + type->height > MAX_NESTING)
        refuse(compiler, syntax->place,
               "with common types written out, this is nested more than %d deep", MAX_NESTING);
    if (type->parts > MAX_TYPE_PARTS)
        refuse(compiler, syntax->place,
               "with common types written out, this has more than %d parts\nmake some of them "
               "entity types",
               MAX_TYPE_PARTS);
    return compiler->failed || !type->type ? unresolved : *type;
}

static struct span namespace_of(const struct schema_action *action)
{
    return lookup_of(SPAN(""), action->type->name).spaces[0];
}

const struct type *resolve_type_for(struct resolver *resolver, const struct schema_action *action,
                                    const struct reference *name)
{
    struct type_syntax syntax = {.place = name->place, .name = name->type, .meanings = MEANS_ANY};
    return resolve_name(resolver, namespace_of(action), &syntax, 0).type;
}

static const struct type *resolve_shape(struct resolver *resolver, const struct declaration *owner)
{
    static const struct type empty = {VALUE_RECORD};
    if (!owner->type)
        return &empty;
    const struct type *type = resolve_type(resolver, owner->space, owner->type, 0).type;
    if (type->kind != VALUE_RECORD)
        refuse(resolver->compiler, owner->type->place, "%s must be a record\nwrap this in one",
               owner->what == DECLARED_ACTION ? "a context" : "an entity's shape");
    return type;
}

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
        struct declaration *found = find(resolver, DECLARED_ENTITY, lookup.spaces[i], lookup.name);
        if (found)
            return found;
    }
    struct type_syntax name = {
        .place = reference->place, .name = reference->type, .meanings = MEANS_ENTITY};
    resolve_name(resolver, space, &name, 0);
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

/* Hierarchies. */

static struct declaration *find_action(struct resolver *resolver, struct span space,
                                       const struct reference *reference)
{
    struct lookup lookup =
        lookup_of(space, reference->type.size ? reference->type : SPAN("Action"));
    for (size_t i = 0; i < lookup.count && span_is(lookup.name, "Action"); i++) {
        struct declaration *found =
            find(resolver, DECLARED_ACTION, lookup.spaces[i], reference->id);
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
        entity->tags = resolve_type(resolver, declaration->space, declaration->tags, 0).type;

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
        type_vec *types = &groups[find(resolver, DECLARED_NAMESPACE, space, SPAN("")) - first];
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
            action ? find(resolver, DECLARED_NAMESPACE, declaration->space, SPAN("")) : declaration;
        if (!owner->entity) {
            owner->entity = arena_new(arena, struct type, 1);
            *owner->entity = (struct type){
                VALUE_ENTITY, qualify(arena, owner->space, action ? SPAN("Action") : owner->name),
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
            resolve_type(resolver, declaration->space, declaration->type, 0);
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
