#include "policy-lang/schemas/types.h"

#include <sys/param.h>

#include "common/order.h"
#include "policy-lang/schemas/lookup.h"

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
                                qualified_name(arena, other->space, name).data);
        else
            return common ? "that is a common type, which cannot stand here"
                          : "for an entity type, write {\"type\": \"Entity\", \"name\": ...}";
    }
    return did_you_mean(resolver->compiler, &suggestion, "declare it in the Cedar schema");
}

static const struct type *find_entity_type(const struct resolver *resolver, struct span space,
                                           struct span name)
{
    const struct declaration *found =
        span_is(name, "Action") ? find_declaration(resolver, DECLARED_NAMESPACE, space, SPAN(""))
                                : find_declaration(resolver, DECLARED_ENTITY, space, name);
    return found ? found->entity : NULL;
}

static struct measured_type resolve_name(struct resolver *resolver, struct span space,
                                         const struct type_syntax *syntax, int depth)
{
    struct lookup lookup = lookup_of(space, syntax->name);
    for (size_t i = 0; i < lookup.count; i++) {
        struct declaration *common =
            find_declaration(resolver, DECLARED_COMMON, lookup.spaces[i], lookup.name);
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

const struct type *resolve_type_for(struct resolver *resolver, const struct schema_action *action,
                                    const struct reference *name)
{
    struct type_syntax syntax = {.place = name->place, .name = name->type, .meanings = MEANS_ANY};
    return resolve_name(resolver, namespace_of(action), &syntax, 0).type;
}

const struct type *resolve_shape(struct resolver *resolver, const struct declaration *owner)
{
    static const struct type empty = {VALUE_RECORD};
    if (!owner->type)
        return &empty;
    const struct type *type = resolve_written_type(resolver, owner->space, owner->type);
    if (type->kind != VALUE_RECORD)
        refuse(resolver->compiler, owner->type->place, "%s must be a record\nwrap this in one",
               owner->what == DECLARED_ACTION ? "a context" : "an entity's shape");
    return type;
}

const struct type *resolve_written_type(struct resolver *resolver, struct span space,
                                        struct type_syntax *syntax)
{
    return resolve_type(resolver, space, syntax, 0).type;
}
