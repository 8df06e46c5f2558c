/* What `diff` and `apply` have in common: which changes are meant, and how they are told of. */
#pragma once

#include "broker/review/changes/changes.h"
#include "broker/review/git/commits.h"

/* Set the first four, and zero the rest. */
struct selection {
    const struct review *review;
    const struct workspace *surroundings;
    struct string_list paths; /* as typed. With none, it is the whole review and git's part too */
    bool skips_ignored;
    struct changes changes;
    struct string_list ignored_repositories;
    struct commits_summary git;
};

bool selection_find(struct selection *selection, struct arena *arena, struct error *err) MUST_CHECK;
/* Fills `git`, if it is the whole review. */
bool selection_describe_git(struct selection *selection, struct error *err) MUST_CHECK;
void selection_free(struct selection *selection);

/* A typed path, relative to the workspace. It starts from the working directory if that is in the
 * workspace, and else from its root. NULL if it lies outside. */
const char *selection_locate(const struct selection *selection, const char *typed,
                             struct arena *arena);
bool selection_covers(const struct selection *selection, const char *path);

/* "added", "modified" or "deleted". */
const char *change_status(const struct change *change);
json_t *change_to_json(const struct change *change);
/* Of the omissions that it covers, as a list of objects. */
json_t *selection_omissions(const struct selection *selection);

/* A list of {"path", "reason"}, for a person. */
void notes_add(json_t *notes, const char *path, const char *reason);
/* The same, unless the last has that path. */
void notes_add_once(json_t *notes, const char *path, const char *reason);
/* On stderr, with a heading, unless there are none. */
void notes_report(json_t *notes, const char *heading);
