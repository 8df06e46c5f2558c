/* A repository's refs, read from its files, since the host's git may not enter the agent's. */
#pragma once

#include "broker/review/git/inside.h"

#define SYMBOLIC "ref: "
/* Each entry of the stash counts as a ref, named by this and its id. */
#define STASH_ENTRY "refs/stash@"

struct ref {
    const char *name;
    const char *value;   /* an object's id, or SYMBOLIC and a name */
    const char *message; /* of an entry of the stash */
    size_t order;        /* in which they were read */
};

/* HEAD is among them. They are sorted by name, and live in an arena. */
struct refs {
    struct ref *items;
    size_t count;
};

/* What is not a well-formed ref is passed over, as git does. */
bool refs_read(struct refs *refs, const struct inside *folder, const struct inside *common,
               struct arena *arena, struct error *err) MUST_CHECK;
/* The same from the text of packed-refs, the stash's reflog and HEAD, without loose refs. */
struct refs refs_parse(struct span packed, struct span stash, struct span head,
                       struct arena *arena);
/* Sorts, and of those with one name keeps the last. */
struct refs refs_from(struct ref *items, size_t count, struct arena *arena);

/* The index of the first whose name is not before `name`, which may be the end. */
size_t refs_seek(const struct refs *refs, const char *name);
/* These give "" for none. */
const char *refs_value(const struct refs *refs, const char *name);
const char *refs_head_commit(const struct refs *refs);

/* The name in a symbolic value, else NULL. */
const char *ref_target(const char *value);
bool is_object_id(struct span text);
