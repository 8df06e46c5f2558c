/* Hides files by a pattern, or because not every user may read them. */
#pragma once

#include "broker/view/view.h"

/* Hides what absolute patterns match now, in one walk for all. `*`, `?` and `[...]` match within a
 * name, also one that starts with a dot, and `**` matches any number of folders. */
bool hide_matches(struct view *view, struct string_list patterns, struct error *err) MUST_CHECK;

/* Hides what others may not read in `folder`, down to `depth` levels below it. */
bool hide_private_files(struct view *view, const char *folder, int depth,
                        struct error *err) MUST_CHECK;

/* A search for what not every user may read. */
struct private_search {
    struct arena *arena;
    const struct view *view; /* if not NULL, its grants are passed over */
    string_vec found;
    string_vec folders;     /* that were listed */
    struct buffer versions; /* theirs, from before that */
};

bool private_search_add(struct private_search *search, const char *folder, int depth,
                        struct error *err) MUST_CHECK;
void private_search_free(struct private_search *search);
