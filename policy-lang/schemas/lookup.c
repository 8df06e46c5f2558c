#include "policy-lang/schemas/lookup.h"

enum {
    MAX_NAMESPACE_BYTES = 256 /* every name in it is compared and stored with it */
};

static int compare_declarations(const void *a, const void *b)
{
    const struct declaration *left = a, *right = b;
    return (int)left->what - (int)right->what
               ?: span_compare(left->name, right->name) ?: span_compare(left->space, right->space);
}

struct declaration *find_declaration(const struct resolver *resolver, enum declared what,
                                     struct span space, struct span name)
{
    struct declaration key = {.what = what, .space = space, .name = name};
    return bsearch(&key, resolver->declarations.items, resolver->declarations.count, sizeof key,
                   compare_declarations);
}

struct span qualified_name(struct arena *arena, struct span space, struct span name)
{
    return span_of(
        arena_printf(arena, "%.*s%s%.*s", SPAN_ARG(space), space.size ? "::" : "", SPAN_ARG(name)));
}

struct lookup lookup_of(struct span space, struct span path)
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
        return find_declaration(resolver, DECLARED_ACTION, SPAN(""), name);
    return find_declaration(resolver, DECLARED_COMMON, SPAN(""), name) ||
           find_declaration(resolver, DECLARED_ENTITY, SPAN(""), name);
}

void sort_declarations(struct resolver *resolver)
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

struct span namespace_of(const struct schema_action *action)
{
    return lookup_of(SPAN(""), action->type->name).spaces[0];
}
