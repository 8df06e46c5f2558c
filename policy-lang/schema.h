/* What policies are checked against: entity types, actions, and the events of each action. It is
 * plain data, so that one can be written as C constants or built by a parser. */
#pragma once

#include "common/clock.h"
#include "policy-lang/value.h"

struct spans {
    const struct span *items;
    size_t count;
};

struct type_list {
    const struct type *const *items;
    size_t count;
};

/* An entity type can be reached again through its own attributes and tags. No other type can. */
struct type {
    enum value_type kind;               /* VALUE_ABSENT for a type that is known only at run time */
    struct span name;                   /* of an entity type, with its namespace, or of Timepoint */
    const struct type *element;         /* of a set */
    const struct attribute *attributes; /* of a record or an entity type */
    size_t attribute_count;
    bool open;   /* a record that may have other attributes too, of any types */
    bool sorted; /* its attributes are, by name */

    /* Of an entity type. */
    bool of_actions;
    const struct type *tags;    /* the type of their values, or NULL if it has no tags */
    struct type_list ancestors; /* the types that it can be in at any distance, sorted by name */
    struct value ids;           /* a set of strings if it is enumerated, else absent */
    /* Instead of a name, for an event's field that holds an entity of one of several types.
     * They are sorted by name. */
    struct type_list alternatives;
    const char *about; /* for `weir policy schema`, or NULL */
};

struct attribute {
    struct span name;
    const struct type *type;
    bool opaque; /* its values mean nothing to a reader, so explanations leave it out */
    /* An event may lack it. It still has a value, so whatever depends on that fails to evaluate. */
    bool may_be_unknown;
    bool optional;
    bool empty_if_absent; /* a set that events leave out, and that patterns then see as [] */
    const char *about;
};

/* It applies to nothing if it has no principals or no resources. */
struct schema_action {
    struct span name; /* its id, which another namespace may use too */
    struct type_list principals;
    struct type_list resources;
    const struct type *context;       /* a record, never NULL */
    const struct type *const *events; /* a record for each of the schema's kinds */
    const struct type *type;
    struct value groups; /* the set of actions that it is in at any distance, or absent if none */
    const char *about;
    /* It needs no permit, and only rules that name it apply. Its `input` has a `path`. */
    bool on_file;
};

enum pin_root {
    PIN_PRINCIPAL,
    PIN_RESOURCE,
    PIN_CONTEXT,
};

/* `pin FIELD: T = ROOT.REFERENCE` */
struct schema_pin {
    struct spans field;
    enum pin_root root;
    struct spans reference; /* empty for the principal or resource itself */
};

/* Whether its field repeats a part of its own event's request. */
static inline bool pin_is_symmetric(const struct schema_pin *pin)
{
    return pin->root == PIN_CONTEXT || !pin->reference.count;
}

/* Its reference, as it is written: "context.tenant". */
const char *pin_describe(struct arena *arena, const struct schema_pin *pin);
/* The names, between dots. */
const char *path_describe(struct arena *arena, struct spans path);
bool paths_equal(struct spans a, struct spans b);

struct schema_kind {
    struct span name;
    bool attempt; /* recorded even though the action does not happen */
    bool decides;
    const struct schema_pin *pins;
    size_t pin_count;
    const char *about;
};

struct schema {
    const struct type *action_type; /* one of them, if there are several namespaces; never NULL */
    struct type_list entity_types;  /* with the action types, sorted by name */
    const struct schema_action *actions;
    size_t action_count;
    const struct schema_kind *kinds;
    size_t kind_count;
    int refusal_kind;    /* of the event that follows a refused request, or -1 */
    int64_t max_window;  /* microseconds */
    int64_t max_horizon; /* the same for nested windows together, or 0 for no limit */
    bool sorted;         /* its actions are, by id and then by type */
};

/* One event in a schema's terms. `struct policy_event` describes the first three members. */
struct event {
    int64_t position;
    int64_t time;
    int64_t request;
    size_t action;
    size_t kind;
    struct value fields; /* what predicates match */
    /* Of a request that is being decided. */
    struct value principal;
    struct value resource;
    struct value context;
    const struct entities *entities; /* see entities.h */
    struct value waived;             /* as in a policy_event */
    /* The history is Weir's own: no two requests share a `requestId`, and a `denied` event comes
     * straight after its `request`, at the same time and with the same fields. */
    bool orderly;
};

extern const struct type type_any, type_bool, type_long, type_string, type_timepoint;
extern const struct type type_datetime, type_duration, type_decimal, type_ip;

/* These return -1 or NULL for what is not declared. */
int schema_find_action(const struct schema *schema, struct span name); /* in any namespace */
int schema_find_action_entity(const struct schema *schema, const struct value *entity);
int schema_find_kind(const struct schema *schema, struct span name);
const struct type *schema_find_entity_type(const struct schema *schema, struct span name);
const struct attribute *type_attribute(const struct type *record, struct span name);

static inline struct value schema_action_entity(const struct schema_action *action)
{
    return value_entity(action->type->name, action->name);
}

/* As Cedar's `in`, so each is true of a thing and itself. */
bool schema_action_is_in(const struct schema_action *action, const struct value *group);
bool type_may_be_in(const struct type *entity, const struct type *group);
/* Unlike `in`, this is not true of a type and itself unless the schema says so. */
bool type_may_have_parent(const struct type *entity, struct span name);
/* Whether it has the entity's type and, if that is enumerated or of actions, its id. */
bool schema_declares(const struct schema *schema, const struct value *entity);
/* Whether an entity type is this one or has it among its alternatives. */
bool type_admits(const struct type *entity, struct span name);

const struct type *type_set_of(struct arena *arena, const struct type *element);
/* Of anything but a record. An entity's type must be declared. */
const struct type *type_of_value(const struct schema *schema, struct arena *arena,
                                 const struct value *value);
bool types_agree(const struct type *a, const struct type *b);
/* Without any element's type: "Set". */
struct span type_name(const struct type *type);
/* With its article: "a Set<String>". */
const char *type_describe(struct arena *arena, const struct type *type);
