/* A Cedar schema as it is written, in either form, and the passes that make a `struct schema`. */
#pragma once

#include "policy-lang/schemas/schemas.h"
#include "policy-lang/syntax/parser.h"

enum {
    MAX_DECLARATIONS = 100000,
    MAX_TYPE_PARTS = 100000,      /* of one type, with its common types written out */
    MAX_SCHEMA_ENTRIES = 1000000, /* memberships at any distance; fields of all events */
};

/* What a type's name may stand for. */
enum meaning {
    MEANS_COMMON = 1,
    MEANS_ENTITY = 2,
    MEANS_BUILT_IN = 4,
    MEANS_ANY = 7,
};

struct measured_type {
    const struct type *type;
    int height;
    size_t parts;
};

struct type_syntax {
    enum value_type kind; /* a set, a record, or else absent for a name */
    struct place place;
    struct span name;
    unsigned meanings; /* a set of them */
    struct type_syntax *element;
    struct attribute_syntax *attributes;
    size_t attribute_count;
    bool open;

    bool resolving;
    struct measured_type resolved;
};

struct attribute_syntax {
    struct span name;
    struct type_syntax *type;
    bool optional;
};

/* An entity type, with no `id`; an action, whose `type` may be left out; or an enumerated id. */
struct reference {
    struct place place;
    struct span type;
    struct span id;
};

/* Names that are declared together share these. */
struct references {
    struct reference *items;
    size_t count;
    struct type_list resolved;
};

enum declared {
    DECLARED_NAMESPACE,
    DECLARED_COMMON,
    DECLARED_ENTITY,
    DECLARED_ACTION,
};

/* Any pointer may be NULL. */
struct declaration {
    enum declared what;
    struct place place;
    struct span space;
    struct span name;
    struct type_syntax *type; /* a common type's definition, a shape or a context */
    struct type_syntax *tags;
    struct value ids;
    struct references *parents;
    struct references *principals;
    struct references *resources;

    struct type *entity; /* made from it; for a namespace or an action, the type of actions */
    const struct declaration *reached_from; /* the last one that was found to be in it */
};

typedef VEC(struct declaration) declaration_vec;
typedef VEC(struct reference) reference_vec;
typedef VEC(struct attribute_syntax) attribute_syntax_vec;

#define keep_items(arena, vec) arena_copy(arena, (vec)->items, (vec)->count, sizeof *(vec)->items)

/* What both forms share. */
struct references *references_new(struct arena *arena, const reference_vec *items);
struct value enumeration_of(struct parser *parser, struct place place,
                            const struct references *ids);
void check_identifier(struct parser *parser, struct place place, struct span name);
void declare(struct parser *parser, declaration_vec *all, const struct declaration *declaration);
/* After an item of a list in braces, which may end with a comma. */
bool more_in_braces(struct parser *parser);

void parse_cedar_schema(struct parser *parser, declaration_vec *declarations);
void parse_json_schema(struct parser *parser, declaration_vec *declarations);

struct resolver {
    struct compiler *compiler;
    declaration_vec declarations;
    struct schema *schema;
    struct schema_action *actions; /* the schema's */
    size_t memberships;
};

/* Sorts the declarations, and fills in all of the schema but its events. */
void resolve_schema(struct resolver *resolver);
/* Parses an event schema, and gives each action its events. */
void derive_events(struct resolver *resolver, struct parser *parser);
