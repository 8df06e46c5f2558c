/* A probe reads one thing about an event, such as its program, and gives keys for what it finds. A
 * key is a hash. Should two collide, the index only finds something that it could have skipped. */
#pragma once

#include "policy-lang/cedar/evaluate.h"

enum probe_source {
    PROBE_EXPRESSION, /* `node`, which has no temporal block */
    PROBE_FIELD,      /* what the pattern `node` is matched against */
    PROBE_ACTION,     /* the event's, by number */
    PROBE_KIND,
    PROBE_TROUBLE, /* the numbers of the formulas whose past may make them fail */
};

enum probe_reading {
    READ_WHOLE,
    READ_MEMBERS, /* of a set */
    READ_STARTS,  /* of a string, or of each in a set */
    READ_ENDS,
    READ_LINEAGE, /* an entity, and all that it is in */
};

enum {
    KEY_UNFIT = 0, /* of an expression that fails, or whose value is not of the probe's type */
    MAX_AFFIX = 128,
};

struct probe {
    enum probe_source source;
    enum probe_reading reading;
    enum value_type type; /* of the value or of its members; VALUE_ABSENT for any */
    const struct node *node;

    /* Set by probe_share. */
    size_t number;
    bool varies; /* between a request and a retry of it */
    struct span spelling;
    bool affix_sizes[MAX_AFFIX + 1]; /* of the starts or ends that are sought */
    size_t longest_affix;
};

/* One of each probe. Both arenas must be set. */
struct probe_set {
    struct arena *arena;   /* for the probes */
    struct arena *scratch; /* for what is needed only while they are collected */
    void *tree;
    size_t count;
    struct buffer spelling;
};

/* Returns the set's equal of `probe`, or NULL if its expression has a temporal block. */
struct probe *probe_share(struct probe_set *set, struct probe probe);
/* The probes last. */
void probe_set_free(struct probe_set *set);

uint64_t key_of_number(uint64_t number);
uint64_t key_of_value(const struct value *value);
/* For a start or an end, which is not empty. The probe looks for one of that size from then on. */
uint64_t key_of_affix(struct probe *probe, struct span affix);

struct key_sink {
    void (*take)(struct key_sink *sink, uint64_t key);
};

/* For any source but PROBE_TROUBLE. Gives each key, perhaps more than once, and leaves no fault but
 * a lack of work. Returns false if no key can be ruled out. */
bool probe_read(const struct probe *probe, struct evaluation *evaluation, struct key_sink *sink);
/* The same for a PROBE_EXPRESSION, if its expression gave that. */
bool probe_read_value(const struct probe *probe, struct evaluation *evaluation,
                      const struct value *value, struct key_sink *sink);
