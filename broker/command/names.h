/* A sorted table of the names of options or commands. All zeroes is empty. */
#pragma once

#include "common/arena.h"

struct names {
    struct name *items;
    size_t count;
    size_t capacity;
};

/* Keeps `text`. An earlier meaning of the same name is replaced. */
void names_set(struct names *names, struct arena *arena, const char *text, void *meaning);
/* Returns NULL for an unknown name. */
void *names_find(const struct names *names, struct span text);

/* Expands an abbreviation: set `prefix`, and offer each table in which it may lie. */
struct completion {
    struct span prefix;
    void *meaning;
    bool ambiguous;
};

void names_complete(const struct names *names, struct completion *completion);
