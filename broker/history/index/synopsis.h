/* A synopsis tells which of 32 equal parts of a block of records may hold what a reader wants. It
 * is a Bloom filter, so it can be wrong, but only by naming too many. */
#pragma once

#include "broker/history/history.h"

enum {
    PART_BITS = 5,
    PARTS = 1 << PART_BITS,
};

/* A bit for each. */
typedef uint32_t part_set;

/* All zeroes is that of no records. It is stored as it is, and fills two pages of the file. */
struct synopsis {
    uint64_t latest;   /* of its requests' times, in a form that sorts unsigned */
    uint64_t earliest; /* the complement of the same */
    struct {
        part_set categories[32]; /* of records: an action with a verdict, or a distant outcome */
        part_set names[256];     /* of agents, rules and effects */
        part_set links[64];      /* sessions and parents, which are too many to mix with those */
        part_set trigrams[1024]; /* of the texts that are searched */
        /* The same for the whole block, with a bit in place of a word. A larger block has too many
         * trigrams for the other to rule anything out. */
        uint32_t all_trigrams[640];
    } bits;
};

/* What is worked out once for many records. Set its database, and leave the rest zero. */
struct synopsis_writer {
    struct database *database;
    struct {
        int64_t session;
        uint64_t agent;
    } agents[64];
    /* Most requests differ from the last only in their input. */
    struct {
        int64_t stretch, session; /* the first tells the parts of all blocks apart */
        enum record_kind kind;
        int category;
        size_t note_size;
        char note[128];
    } last;
};

/* To that of the record's block, in which a part is 32 records. */
bool synopsis_add(struct synopsis *synopsis, const struct record *record,
                  struct synopsis_writer *writer, struct error *err) MUST_CHECK;
/* Adds all that a smaller block holds, as one part. */
void synopsis_lift(struct synopsis *synopsis, int part, const struct synopsis *smaller);
bool synopsis_covers(const struct synopsis *synopsis, const struct synopsis *other);

enum {
    WANT_ALLOWED = 1 << 0,    /* by the policy */
    WANT_OVERLOOKED = 1 << 1, /* allowed only because of --observe */
    WANT_DENIED = 1 << 2,
    WANT_HELD = 1 << 3,
    /* A child or an outcome is distant if it is more records than this after its request. */
    NEAR_RECORDS = 256,
};

/* Requests that match one member of each list that is not empty. All zeroes is every one. */
struct wish {
    struct string_list actions;
    unsigned verdicts; /* WANT_ bits */
    struct string_list agents, rules;
    const int64_t *sessions;
    size_t session_count;
    int64_t parent; /* of distant children; the others are not marked */
    const char *effect;
    const char *text;      /* as in a `struct selection` */
    int64_t since, until;  /* by the wall clock; `until` is not included */
    bool distant_outcomes; /* these, in place of any request */
};

/* A `text` for the requests whose input has these strings. It may be empty. */
const char *synopsis_text_of(const char *action, struct value strings, struct arena *arena);

/* A wish, hashed. */
const struct probe *probe_for(const struct wish *wish, struct arena *arena);
part_set synopsis_try(const struct synopsis *synopsis, const struct probe *probe);
